"""Figures 1 to 3: the gas, and what heat does to its spectrum."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from hpcml.forest.figures import DISTANCE_LABEL, TEMPERATURE_LABEL
from hpcml.forest.paper.cells import Cell
from hpcml.forest.paper.scoring import HeldOutGas

_DENSITY_LABEL = "Density over the cosmic mean"
_ZOOM_MPC_H = 60
_SAMPLE = np.s_[::4, ::4]


def distributions(gases: Mapping[float, HeldOutGas]) -> Figure:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    panels = ("density", 1, 5, _DENSITY_LABEL, ""), ("temperature", 1e3, 40, TEMPERATURE_LABEL, " per 10³ K")
    for axes, (name, unit, top, label, per) in zip(figure.subplots(1, 2), panels, strict=True):
        for redshift, gas in gases.items():
            values = gas.fields[name][_SAMPLE] / unit
            counts, edges = np.histogram(values, bins=100, range=(0, top))
            axes.stairs(counts / values.size / np.diff(edges), edges, label=f"z = {redshift:g}", lw=1.5)
        axes.set(xlabel=label, ylabel=f"Probability density{per}", xlim=(0, top))
        axes.legend(frameon=False)
    return figure


def heated_sightline(gas: HeldOutGas) -> Figure:
    """The first test sightline, with and without patches."""
    cell = Cell(gas.store.schema.attributes["redshift"], None, 30_000, 66.67)
    task = gas.task(cell)
    hot, cool = (gas.observe(one, slice(1)) for one in (task, gas.task(cell, patch_width_mpc_h=0)))
    position = task.position_mpc_h
    # The earlier of the two patches never runs over the end.
    start = position[hot["starts"].min()] + (cell.width_mpc_h - _ZOOM_MPC_H) / 2

    figure = Figure(figsize=(9, 7.5), layout="constrained")
    temperature, flux, *zooms = figure.subplots(4, height_ratios=[1.4, 1, 1, 1])
    for batch, zoom, colour, name in zip(
        (cool, hot),
        zooms,
        ("black", "tab:red"),
        ("Unheated", f"Heated to {cell.temperature_k:,} K"),
        strict=True,
    ):
        temperature.plot(position, batch["y"][0] / 1e3, color=colour, label=name)
        zoom.plot(position, batch["x"][0], color=colour, linewidth=0.9)
        zoom.set(ylabel="Flux", xlim=(start, start + _ZOOM_MPC_H), ylim=(-0.05, 1.05))
        zoom.set_title(f"{name}: the shaded stretch", loc="left", fontsize="medium")
    flux.plot(position, hot["x"][0], color="0.3", linewidth=0.4)
    for axes, label in (temperature, f"Smoothed {TEMPERATURE_LABEL}"), (flux, "Flux"):
        axes.axvspan(start, start + _ZOOM_MPC_H, color="tab:orange", alpha=0.15, linewidth=0)
        axes.set(ylabel=label, xlim=position[[0, -1]])
    temperature.set_ylim(bottom=0)
    zooms[-1].set_xlabel(DISTANCE_LABEL)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def relation(gases: Mapping[float, HeldOutGas]) -> Figure:
    figure = Figure(figsize=(4.7 * len(gases), 3.8), layout="constrained")
    bins = np.geomspace(0.03, 100, 120), np.geomspace(1e3, 3e5, 120)
    panels = figure.subplots(1, len(gases), squeeze=False)[0]
    for axes, (redshift, gas) in zip(panels, gases.items(), strict=True):
        density, temperature = (gas.fields[name][_SAMPLE].ravel() for name in ("density", "temperature"))
        *_, image = axes.hist2d(density, temperature, bins, norm="log", rasterized=True)
        slope, intercept = np.polyfit(np.log(density, dtype=float), np.log(temperature, dtype=float), 1)
        label = rf"T = {round(np.exp(intercept), -2):,.0f} K × $\rho^{{{slope:.2f}}}$"
        axes.plot(bins[0], np.exp(intercept) * bins[0] ** slope, "--", color="tab:red", lw=1, label=label)
        axes.set(xscale="log", yscale="log", xlabel=f"{_DENSITY_LABEL}, ρ", ylabel="T (K)")
        axes.legend(title=f"z = {redshift:g}", frameon=False, loc="upper left", alignment="left")
        figure.colorbar(image, label="Sampled pixels")
    return figure
