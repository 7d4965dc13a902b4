"""Figures of temperature with its intervals."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from hpcml.engine.task import Batch
from hpcml.forest.general import grid
from hpcml.forest.general.network import INTERVALS, MEDIAN, QUANTILES

if TYPE_CHECKING:
    from hpcml.forest.general.answer import Temperatures

EXAMPLES = 3
_LABELS = {"redshift": "Redshift", "velocity_kms": "Velocity along the sightline (km/s)"}


def answer(temperatures: "Temperatures") -> Figure:
    """Of the first spectrum."""
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[1, 2])
    (name, x), spectra = temperatures.axis, temperatures.spectra
    _flux(above, x, spectra.flux[0], spectra.good[0])
    _temperature(below, x, temperatures.mean[0], temperatures.interval_68[0], temperatures.interval_95[0])
    t0, (lower, upper) = temperatures.t0_k[0], temperatures.t0_interval_68[0]
    label = f"T₀ = {round(t0, -2):,.0f} K ({round(lower, -2):,.0f} to {round(upper, -2):,.0f})"
    below.axhline(t0 / 1e3, color="black", linestyle="--", linewidth=0.8, label=label)
    shaded = {
        "Masked": (~spectra.good[0], "0.5"),
        "Likely hot": (temperatures.hot_probability[0] > 0.5, "gold"),
    }
    for label, (where, color) in shaded.items():
        if where.any():
            style = {"color": color, "alpha": 0.25, "linewidth": 0, "label": label, "zorder": 0}
            below.fill_between(x, 0, 1, where=where, transform=below.get_xaxis_transform(), **style)
    below.set(xlabel=_LABELS[name], xlim=x[[0, -1]])
    figure.legend(loc="outside upper center", ncols=6, frameon=False)
    return figure


def examples(quantiles_k: Tensor, batch: Batch) -> Figure:
    """From the start, middle and end of the split: not picked for how well they came out."""
    rows = np.unique(np.linspace(0, len(quantiles_k) - 1, EXAMPLES).astype(int))
    figure = Figure(figsize=(9, 2.6 * len(rows)), layout="constrained")
    axes = figure.subplots(2 * len(rows), sharex=True, height_ratios=[1, 2] * len(rows))
    pixels = batch["flux"].shape[1]
    for row, above, below in zip(rows, axes[::2], axes[1::2], strict=True):
        _flux(
            above, np.arange(pixels) * grid.GRID_KMS, batch["flux"][row].numpy(), batch["good"][row].numpy()
        )
        scored = batch["scored"][row]
        x, quantiles = (
            grid.points(pixels, scored.device)[scored] * grid.GRID_KMS,
            quantiles_k[row][:, scored].numpy(),
        )
        _temperature(
            below, x.numpy(), quantiles[MEDIAN], *(quantiles[list(limits)] for limits in INTERVALS.values())
        )
        below.plot(x, batch["y"][row, scored] / 1e3, color="black", label="True, smoothed")
        below.autoscale(axis="y")
        below.set_ylim(bottom=0)
    axes[-1].set(xlabel=_LABELS["velocity_kms"])
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    return figure


def calibration(quantiles_k: Tensor, batch: Batch) -> Figure:
    below = (batch["y"][..., None] < quantiles_k.mT)[batch["scored"]].float().mean(0)
    figure = Figure(figsize=(4.2, 4), layout="constrained")
    axes = figure.subplots()
    axes.axline((0, 0), slope=1, color="0.6", linewidth=1)
    axes.plot(QUANTILES, below, "o", color="tab:red", clip_on=False)
    axes.set(xlabel="Predicted quantile", ylabel="Share of the truth below it", xlim=(0, 1), ylim=(0, 1))
    return figure


def _flux(axes: Axes, x: np.ndarray, flux: np.ndarray, good: np.ndarray) -> None:
    axes.plot(x, np.where(good, flux, np.nan), color="0.35", linewidth=0.4)
    axes.set(ylabel="Flux", yticks=[0, 1])


def _temperature(axes: Axes, x: np.ndarray, median: np.ndarray, inner: np.ndarray, outer: np.ndarray) -> None:
    axes.plot(x, median / 1e3, color="tab:red", label="Predicted")
    for label, interval, alpha in (("68%", inner, 0.3), ("95%", outer, 0.13)):
        axes.fill_between(x, *interval / 1e3, color="tab:red", alpha=alpha, linewidth=0, label=label)
    axes.set(ylabel="T (10³ K)", ylim=(0, None))
