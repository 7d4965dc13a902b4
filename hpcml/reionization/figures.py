"""Figures for the report. Arrays have one entry for each example, and `band` says which band that is."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from hpcml.reionization import bands

_X_HI = r"$\bar{x}_\mathrm{HI}$"


def predicted_against_true(prediction: np.ndarray, truth: np.ndarray, band: np.ndarray) -> Figure:
    figure = Figure(figsize=(10, 3.7), layout="constrained")
    panels = figure.subplots(1, len(bands.NAMES), sharey=True)
    for index, (axes, name) in enumerate(zip(panels, bands.NAMES, strict=True)):
        x, y = truth[band == index], prediction[band == index]
        axes.axline((0, 0), slope=1, color="0.4", linewidth=0.8)
        axes.scatter(x, y, s=8, alpha=0.6, linewidths=0, rasterized=True)
        axes.text(0.05, 0.92, f"RMSE {np.sqrt(np.mean((y - x) ** 2)):.3f}", transform=axes.transAxes)
        axes.set(title=name, xlabel=f"True {_X_HI}", xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), aspect="equal")
    panels[0].set_ylabel(f"Predicted {_X_HI}")
    return figure


def example_spectra(power: np.ndarray, prediction: np.ndarray, truth: np.ndarray, band: np.ndarray) -> Figure:
    """The three bands of the light cone that is nearest to half ionised."""
    cones = np.stack([np.flatnonzero(band == index) for index in range(len(bands.NAMES))], axis=1)
    shown = cones[np.abs(truth[cones].mean(axis=1) - 0.5).argmin()]
    brightest = power[shown].max()
    norm = LogNorm(brightest / 1e4, brightest)

    figure = Figure(figsize=(10.5, 3.7), layout="constrained")
    panels = figure.subplots(1, len(bands.NAMES), sharey=True)
    for axes, name, example in zip(panels, bands.NAMES, shown, strict=True):
        mesh = axes.pcolormesh(bands.K_EDGES_H_MPC, bands.K_EDGES_H_MPC, power[example], norm=norm)
        title = f"{name}\n{_X_HI} = {truth[example]:.2f}, predicted {prediction[example]:.2f}"
        axes.set(title=title, xlabel=r"$k_\perp$ [$h$/Mpc]", aspect="equal", facecolor="0.85")
    panels[0].set_ylabel(r"$k_\parallel$ [$h$/Mpc]")
    figure.colorbar(mesh, ax=panels, label=f"Power [{bands.POWER_UNIT}]", shrink=0.8)
    return figure
