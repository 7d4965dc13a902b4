"""A posterior's corner plot, and the plots of its calibration."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter
from torch import Tensor

MOST_PARAMETERS = 10
"""The figures show the first so many."""
_BINS = 50


def corner(draws: np.ndarray, labels: Sequence[str], truth: np.ndarray | None = None) -> Figure:
    """From draws (draws, P). The contours hold 68% and 95%."""
    count = min(len(labels), MOST_PARAMETERS)
    figure = Figure(figsize=(1.8 + 1.5 * count,) * 2, layout="constrained")
    panels = figure.subplots(count, count, squeeze=False, sharex="col")
    low, high = np.quantile(draws, [0.001, 0.999], axis=0)
    if truth is not None:
        low, high = np.minimum(low, truth), np.maximum(high, truth)
    pad = 0.1 * np.maximum(high - low, 1e-3 * np.abs(high) + 1e-30)
    edges = np.linspace(low - pad, high + pad, _BINS + 1, axis=1)
    centres = (edges[:, 1:] + edges[:, :-1]) / 2
    for (row, column), axes in np.ndenumerate(panels):
        if column > row:
            axes.remove()
            continue
        if row == column:
            axes.hist(draws[:, row], edges[row], histtype="stepfilled", alpha=0.6)
            below, median, above = np.quantile(draws[:, row], [0.16, 0.5, 0.84])
            axes.set_title(
                f"median ${median:.3g}_{{-{median - below:.2g}}}^{{+{above - median:.2g}}}$", size="small"
            )
            axes.set_yticks([])
        else:
            counts = np.histogram2d(draws[:, row], draws[:, column], [edges[row], edges[column]])[0]
            density = gaussian_filter(counts, 1.0 if len(draws) > 20_000 else 1.7)
            levels = np.quantile(density, [0.05, 0.32, 1], weights=density, method="inverted_cdf")
            axes.contourf(
                centres[column], centres[row], density, levels + 1e-9 * np.arange(3), colors=["#b5d3e9", "C0"]
            )
            axes.tick_params(labelleft=column == 0)
            if column == 0:
                axes.set_ylabel(labels[row], parse_math=False)
            if truth is not None:
                axes.axhline(truth[row], color="C3", lw=0.8)
        if truth is not None:
            axes.axvline(truth[column], color="C3", lw=0.8)
        if row == count - 1:
            axes.set_xlabel(labels[column], parse_math=False)
        axes.locator_params(nbins=3)
    return figure


def calibration(draws: Tensor, truth: Tensor, labels: Sequence[str]) -> Figure:
    from hpcml.tasks.posterior import diagnostics

    figure = Figure(figsize=(10, 3.5), layout="constrained")
    intervals, histogram, joint = figure.subplots(1, 3)
    ranks, levels = diagnostics.ranks(draws, truth)[:, :MOST_PARAMETERS], torch.linspace(0, 1, 51)
    lines = intervals.plot(levels, diagnostics.coverage(ranks, levels[:, None, None]), lw=1.2)
    legend = intervals.legend(lines, labels[:MOST_PARAMETERS], frameon=False, fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)
    for column in ranks.T:
        histogram.hist(column, bins=10, range=(0, 1), density=True, histtype="step")
    error = 2 * (9 / len(truth)) ** 0.5
    histogram.axhspan(1 - error, 1 + error, color="0.9", zorder=0)
    histogram.set(title="SBC (grey: uniform ± 2σ)", xlabel="Rank of the truth", ylabel="Density", xlim=(0, 1))
    coverage, credibility = diagnostics.tarp(draws, truth)
    joint.plot(credibility, coverage)
    for axes, title in ((intervals, "Central intervals"), (joint, "TARP")):
        axes.axline((0, 0), slope=1, color="0.4", lw=0.8, ls="--")
        axes.set(title=title, xlabel="Credibility", ylabel="Coverage", xlim=(0, 1), ylim=(0, 1))
    return figure
