"""Figures 5 to 8: what the networks recover."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hpcml.forest.figures import DISTANCE_LABEL, TEMPERATURE_LABEL
from hpcml.forest.paper import published
from hpcml.forest.paper.bubbles import BubbleMap
from hpcml.forest.paper.cells import REDSHIFTS, SNRS, TEMPERATURES_K, WIDTHS_MPC_H, Cell, noise_label
from hpcml.forest.paper.scoring import Score
from hpcml.forest.paper.tables import NOT_RUN, Scores

_WHITE_K = 40_000
_COLOURS = ("tab:blue", "tab:orange", "tab:green")


def examples(position_mpc_h: np.ndarray, cells: Sequence[Cell], scores: Scores) -> Figure:
    """The first test sightline: not picked for how well it came out."""
    figure = Figure(figsize=(9, 0.8 + 2.1 * len(cells)), layout="constrained")
    panels, lines = figure.subplots(len(cells), sharex=True, squeeze=False)[:, 0], {}
    for axes, cell in zip(panels, cells, strict=True):
        for (network, found), colour in zip(scores.items(), ("tab:red", "tab:blue"), strict=True):
            if cell in found:
                truth, predicted = found[cell].example
                (lines["True, smoothed"],) = axes.plot(position_mpc_h, truth / 1e3, color="black", zorder=1)
                (lines[network],) = axes.plot(position_mpc_h, predicted / 1e3, color=colour, linewidth=1.1)
        axes.set(ylabel=TEMPERATURE_LABEL, ylim=(0, None))
        axes.set_title(f"z = {cell.redshift:g}, {cell.label}", loc="left", fontsize="medium")
    panels[-1].set(xlabel=DISTANCE_LABEL, xlim=position_mpc_h[[0, -1]])
    figure.legend(lines.values(), lines.keys(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def energy_ratios(network: str, found: Mapping[Cell, Score]) -> Figure:
    """Against temperature in the upper two rows, and against width in the lower two."""
    figure = Figure(figsize=(9, 10), layout="constrained")
    grid = figure.subplots(4, 3, sharey=True)
    for row, redshift in enumerate(REDSHIFTS):
        for column, (width, temperature) in enumerate(zip(WIDTHS_MPC_H, TEMPERATURES_K, strict=True)):
            by_temperature = {one / 1e3: Cell(redshift, None, one, width) for one in TEMPERATURES_K}
            by_width = {round(one, 0): Cell(redshift, None, temperature, one) for one in WIDTHS_MPC_H}
            upper, lower = grid[row, column], grid[row + 2, column]
            _energy_panel(upper, by_temperature, found, f"z = {redshift:g}, {width:.0f} Mpc/h")
            _energy_panel(lower, by_width, found, f"z = {redshift:g}, {temperature:,} K")
            upper.set_xlabel(f"Patch {TEMPERATURE_LABEL}")
            lower.set_xlabel("Patch width (Mpc/h)")
    for axes in grid[:, 0]:
        axes.set_ylabel("E/E₀ − 1")
    key = [
        Line2D([], [], color=colour, lw=4, label=noise_label(snr))
        for snr, colour in zip(SNRS, _COLOURS, strict=True)
    ]
    key.append(Line2D([], [], color="0.3", marker="o", markersize=4, label=f"{network}, with scatter"))
    key.append(Line2D([], [], color="0.3", linestyle=":", label="published"))
    figure.legend(handles=key, loc="outside upper center", ncols=5, frameon=False)
    return figure


def _energy_panel(axes: Axes, line: Mapping[float, Cell], found: Mapping[Cell, Score], title: str) -> None:
    places, nudge = np.array(list(line)), np.ptp(list(line)) / 40
    for index, (snr, colour) in enumerate(zip(SNRS, _COLOURS, strict=True)):
        cells, x = [cell._replace(snr=snr) for cell in line.values()], places + (index - 1) * nudge
        axes.plot(x, [published.ENERGY_RATIO[cell][0] - 1 for cell in cells], ":", color=colour, lw=1.2)
        mean, scatter = (
            np.array([found[cell].measures[name] if cell in found else np.nan for cell in cells])
            for name in ("energy_ratio", "energy_ratio_scatter")
        )
        axes.errorbar(x, mean - 1, scatter, color=colour, marker="o", markersize=4, lw=1.2, elinewidth=0.8)
    missing = sum(cell._replace(snr=snr) not in found for cell in line.values() for snr in SNRS)
    if missing:
        note = f"{missing} of {len(line) * len(SNRS)} cells {NOT_RUN}"
        axes.text(0.97, 0.05, note, transform=axes.transAxes, ha="right", color="0.4", size="small")
    axes.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    axes.set(xticks=places, ylim=(-1.25, 0.85))
    axes.set_title(title, fontsize="medium")


def bubbles(maps: Sequence[BubbleMap], networks: Sequence[str]) -> Figure:
    """A row for each map: the truth, then each network's reading of the same flux."""
    figure = Figure(figsize=(10.5, 0.5 + 3.2 * len(maps)), layout="constrained")
    grid = figure.subplots(len(maps), 1 + len(networks), sharex=True, sharey=True, squeeze=False)
    colours = ScalarMappable(Normalize(0, _WHITE_K / 1e3), colormaps["inferno"].with_extremes(over="white"))
    for row, one in zip(grid, maps, strict=True):
        along, across = one.size_mpc_h
        panels: dict[str, np.ndarray | None] = {f"z = {one.cell.redshift:g}: true, smoothed": one.truth}
        panels |= {f"{name}, {noise_label(one.cell.snr)}": one.predicted.get(name) for name in networks}
        for axes, (title, image) in zip(row, panels.items(), strict=True):
            axes.set_title(title, fontsize="medium")
            axes.set_box_aspect(1)
            if image is None:
                axes.text(0.5, 0.5, NOT_RUN, transform=axes.transAxes, ha="center", color="0.4")
            else:
                axes.imshow(
                    image / 1e3,
                    colours.cmap,
                    colours.norm,
                    aspect="auto",
                    origin="lower",
                    extent=(0, along, 0, across),
                )
        row[0].set_ylabel("Across the sightlines (Mpc/h)")
    for axes in grid[-1]:
        axes.set_xlabel("Along the sightlines (Mpc/h)")
    figure.colorbar(colours, ax=grid, label=TEMPERATURE_LABEL, extend="max", shrink=0.9, aspect=30)
    return figure
