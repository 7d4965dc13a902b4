"""Figures of predicted temperature. Arrays are (sightlines, pixels), and temperatures are in K."""

import numpy as np
from matplotlib.figure import Figure

EXAMPLES = 3
DISTANCE_LABEL = "Distance along the sightline (Mpc/h)"
TEMPERATURE_LABEL = "T (10³ K)"


def sightlines(
    position_mpc_h: np.ndarray, flux: np.ndarray, truth: np.ndarray, predicted: np.ndarray
) -> Figure:
    """Sightlines from the start, middle and end of the split: not picked for how well they came out."""
    rows = np.unique(np.linspace(0, len(flux) - 1, EXAMPLES).astype(int))
    figure = Figure(figsize=(9, 2.6 * len(rows)), layout="constrained")
    axes = figure.subplots(2 * len(rows), sharex=True, height_ratios=[1, 2] * len(rows))
    for row, above, below in zip(rows, axes[::2], axes[1::2], strict=True):
        above.plot(position_mpc_h, flux[row], color="0.35", linewidth=0.4)
        above.set(ylabel="Flux", yticks=[0, 1])
        below.plot(position_mpc_h, truth[row] / 1e3, color="black", label="True, smoothed")
        below.plot(position_mpc_h, predicted[row] / 1e3, color="tab:red", label="Predicted")
        below.set(ylabel=TEMPERATURE_LABEL, ylim=(0, None))
    axes[-1].set(xlabel=DISTANCE_LABEL, xlim=position_mpc_h[[0, -1]])
    figure.legend(*axes[1].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    return figure


def predicted_against_true(truth: np.ndarray, predicted: np.ndarray) -> Figure:
    # The fields are smooth, so every sixteenth pixel shows as much as all of them.
    x, y = truth[:, ::16].ravel() / 1e3, predicted[:, ::16].ravel() / 1e3
    top = 1.15 * np.quantile(x, 0.999)
    figure = Figure(figsize=(5.4, 4.4), layout="constrained")
    axes = figure.subplots()
    *_, image = axes.hist2d(x, y, bins=80, range=[[0, top], [0, top]], norm="log", cmap="viridis")
    image.set_rasterized(True)
    axes.axline((0, 0), slope=1, color="tab:red", linewidth=1)
    axes.set(
        xlabel="True temperature, smoothed (10³ K)", ylabel="Predicted temperature (10³ K)", aspect="equal"
    )
    figure.colorbar(image, label="Sampled pixels")
    return figure
