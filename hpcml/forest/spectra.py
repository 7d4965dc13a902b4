"""Users' own flux: reading it, refusing what a network would misread, and the temperatures found in it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcml.engine.prediction import Prediction, Table
from hpcml.errors import InputError
from hpcml.stores.text import read_array

CONTINUUM_RANGE = (0.5, 1.5)
"""Where the brightest hundredth of a normalised forest lies, from z = 2 to 4.5 and with S/N down to 5."""
LOWEST_FLUX = -0.5
"""Noise takes saturated pixels below zero, but not a hundredth of all pixels below this."""
MEAN_FLUX_TOLERANCE = 0.25
"""Over ten times the scatter between sightlines: a mean farther off is another redshift, or not flux."""


@dataclass(frozen=True, kw_only=True)
class Temperatures(Prediction):
    """In K, with shape (sightlines, pixels)."""

    position_mpc_h: np.ndarray

    def table(self) -> Table:
        sightline, pixel = np.indices(self.mean.shape)
        columns = {
            "observation": sightline,
            "position_mpc_h": self.position_mpc_h[pixel],
            "temperature_k": self.mean,
            "spread_k": self.spread,
        }
        return {name: column.ravel() for name, column in columns.items()}


def read_flux(path: Path, pixels: int, mean_flux: float) -> np.ndarray:
    """The sightlines in a .npy or text file, one to a row or one to a column, as (sightlines, pixels)."""
    flux = np.atleast_2d(read_array(path))
    if flux.ndim == 2 and flux.shape[1] != pixels and len(flux) >= min(pixels, flux.shape[1]):
        flux = flux.T
    try:
        check_flux(flux, pixels, mean_flux)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return flux.astype(np.float32)


def check_flux(flux: np.ndarray, pixels: int, mean_flux: float) -> None:
    """Raise InputError unless `flux` is (sightlines, pixels) and looks like a forest of this mean flux."""
    if flux.ndim != 2:
        raise InputError(f"expected flux of shape (sightlines, {pixels}), not {flux.shape}")
    if flux.shape[1] != pixels:
        raise InputError(f"wrong length: the model takes sightlines of {pixels} pixels, not {flux.shape[1]}")
    for index, sightline in enumerate(flux):
        if problem := _problem(sightline, mean_flux):
            raise InputError(f"sightline {index} {problem}")


def _problem(flux: np.ndarray, mean_flux: float) -> str | None:
    if not np.isfinite(flux).all():
        return "has pixels that are not finite"
    steps = np.diff(flux)
    if (steps >= 0).all() or (steps <= 0).all():
        return "has no absorption lines: give flux alone, without a wavelength or continuum column"
    faint, bright = np.sort(flux)[[len(flux) // 100, -1 - len(flux) // 100]]
    if not CONTINUUM_RANGE[0] <= bright <= CONTINUUM_RANGE[1] or faint < LOWEST_FLUX:
        return (
            f"is not continuum-normalised flux: it spans {faint:.3g} to {bright:.3g}, "
            "where 0 is full absorption and 1 is none"
        )
    if abs(flux.mean() - mean_flux) > MEAN_FLUX_TOLERANCE:
        return (
            f"has a mean flux of {flux.mean():.2f}, but the model was trained at {mean_flux:.2f}: "
            "check the redshift and the continuum"
        )
    return None
