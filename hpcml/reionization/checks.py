"""Gross mistakes in users' spectra, which would otherwise get a confident wrong answer."""

import numpy as np

from hpcml.errors import InputError
from hpcml.reionization import bands
from hpcml.reionization.noise import FLOOR_100H, LEVELS, Noise

MAX_MEDIAN_POWER = 10.0
"""In K² (Mpc/h)³: a hundred times the 100 h floor, and more than that above any signal."""

# In these k∥ rows, the floor rises steeply between these k⊥ columns, while any signal is faint and falling.
_ROWS, _INNER, _OUTER = slice(5, None), 6, 9


def check_spectra(observed: np.ndarray, noise: Noise) -> None:
    """Raise InputError unless `observed`, of shape (N, 3, 10, 10), suits a model trained with this noise."""
    if observed.shape[1:] != bands.SHAPE or not len(observed):
        raise InputError(
            f"the spectra have shape {observed.shape}, not (N, 3, 10, 10): observation, band, k∥, k⊥"
        )
    for index, spectra in enumerate(observed):
        if mistake := _mistake(spectra, noise):
            raise InputError(f"observation {index}: {mistake}")


def noise_level(spectra: np.ndarray) -> np.ndarray:
    """For each band of (..., 3, 10, 10), the floor in it as a multiple of that for 100 hours."""
    rise = (spectra[..., _ROWS, _OUTER] - spectra[..., _ROWS, _INNER]).mean(-1)
    return rise / (FLOOR_100H[:, _OUTER] - FLOOR_100H[:, _INNER])


def _matches(level: float, noise: Noise) -> bool:
    if noise == "none":
        return level < LEVELS["ska-1000h"] / 3
    # Scatter moves the estimate by 6% of itself, and a bright signal lowers it by up to 0.02.
    return 0.65 * LEVELS[noise] - 0.03 < level < 1.35 * LEVELS[noise]


def _mistake(spectra: np.ndarray, noise: Noise) -> str | None:
    if not np.isfinite(spectra).all():
        return "some values are not finite"
    if not spectra.any():
        return "every value is zero"
    if (median := np.median(spectra, axis=(1, 2)).max()) > MAX_MEDIAN_POWER:
        return f"a median power of {median:.3g} looks like mK²: give {bands.POWER_UNIT}, dividing by 1e6"
    if negative := np.count_nonzero(spectra < 0):
        return (
            f"{negative} cells are negative, as if the noise were subtracted: "
            "give the power with its noise, to a model trained with that task.noise"
        )

    levels = zip(bands.NAMES, noise_level(spectra), noise_level(spectra.swapaxes(1, 2)), strict=True)
    for band, level, transposed_level in levels:
        if transposed_level > level and not _matches(transposed_level, "none"):
            return f"{band} looks transposed, as its noise rises down the rows: rows are k∥ and columns k⊥"
        if not _matches(level, noise):
            return f"{band} has {_describe(level)}, but the model has task.noise={noise}: {_remedy(level)}"
    return None


def _describe(level: float) -> str:
    return "no noise floor" if _matches(level, "none") else f"the noise floor of about {100 / level:.0f} h"


def _remedy(level: float) -> str:
    for noise in LEVELS:
        if _matches(level, noise):
            return f"use one trained with task.noise={noise}"
    return "check the order of the bands and the units"
