"""The `supervised` task's figures for the report."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

_MOST_POINTS = 5000
_MOST_LABELS = 20


def scatter(names: Sequence[str], units: Sequence[str], prediction: np.ndarray, truth: np.ndarray) -> Figure:
    """A panel for each name, which is a column of the arrays."""
    across = min(len(names), 4)
    down = math.ceil(len(names) / across)
    side = 4.2 if across == 1 else 3.2
    figure = Figure(figsize=(side * across, (side + 0.3) * down), layout="constrained")
    shown = np.random.default_rng(0).choice(len(truth), min(len(truth), _MOST_POINTS), replace=False)
    for index, (name, unit) in enumerate(zip(names, units, strict=True)):
        x, y = truth[:, index].astype(float), prediction[:, index].astype(float)
        label = _literal(f"{name} [{unit}]" if unit else name)
        axes = figure.add_subplot(down, across, index + 1)
        ends = min(x.min(), y.min()), max(x.max(), y.max())
        axes.plot(ends, ends, color="0.4", linewidth=0.8)
        axes.scatter(x[shown], y[shown], s=8, alpha=0.6, linewidths=0, rasterized=True)
        axes.text(0.05, 0.92, f"RMSE {np.sqrt(np.mean((y - x) ** 2)):.3g}", transform=axes.transAxes)
        axes.set(xlabel=f"True {label}", ylabel=f"Predicted {label}", box_aspect=1)
        axes.ticklabel_format(scilimits=(-2, 3), useMathText=True)
        axes.locator_params(nbins=5)
    return figure


def confusion(name: str, classes: Sequence[int | str], counts: np.ndarray) -> Figure:
    """`counts` is by true class, then by predicted class."""
    side = 4.2 + 0.2 * min(len(classes), _MOST_LABELS)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    image = axes.imshow(shares.T, origin="lower", cmap="Blues", vmin=0, vmax=1)
    if len(classes) <= _MOST_LABELS:
        labels = [_literal(f"{label!s:.20}") for label in classes]
        axes.set_xticks(range(len(classes)), labels, rotation=45, ha="right")
        axes.set_yticks(range(len(classes)), labels)
        for true, predicted in np.argwhere(counts):
            colour = "white" if shares[true, predicted] > 0.5 else "black"
            axes.text(true, predicted, str(counts[true, predicted]), ha="center", va="center", color=colour)
    axes.set(xlabel=f"True {_literal(name)}", ylabel=f"Predicted {_literal(name)}")
    figure.colorbar(image, label="Share of the true class", shrink=0.8)
    return figure


def _literal(text: str) -> str:
    """Matplotlib would read what lies between two dollar signs as mathematics."""
    return text.replace("$", r"\$")
