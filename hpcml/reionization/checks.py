"""Gross mistakes in users' spectra, which would otherwise get a confident wrong answer."""

import numpy as np

from hpcml.errors import InputError
from hpcml.reionization import bands
from hpcml.reionization.noise import FLOOR_100H, LEVELS, NAMED_LEVELS, Noise

MAX_MEDIAN_POWER = 10.0
"""In K² (Mpc/h)³: a hundred times the 100 h floor, and more than that above any signal."""
MIN_PEAK_POWER = 1e-5
"""Below this in every cell of every band, no model can tell more than that there is no signal."""
_FLOOR_TOLERANCE = 0.15
"""How far a user's mean noise may lie from the training's, in its level and in its shape."""
_LEVEL_TOLERANCE = 0.2
"""How far the floor found in spectra may lie from the one stated: five times the scatter of that estimate."""
_BRIGHT_SIGNAL = 0.03
"""The most that a signal lowers the floor found, as a multiple of that for 100 hours."""

# In these k∥ rows, the floor rises steeply between these k⊥ columns, while any signal is faint and falling.
_ROWS, _INNER, _OUTER = slice(5, None), 6, 9


def check_values(observed: np.ndarray) -> None:
    if observed.shape[1:] != bands.SHAPE:
        raise InputError(
            f"the spectra have shape {observed.shape}, not (N, 3, 10, 10): observation, band, k∥, k⊥"
        )
    for index, spectra in enumerate(observed):
        if mistake := _wrong_values(spectra):
            raise InputError(f"observation {index}: {mistake}")


def _wrong_values(spectra: np.ndarray) -> str | None:
    if not spectra.any():
        return "every value is zero"
    if (median := np.median(spectra, axis=(1, 2)).max()) > MAX_MEDIAN_POWER:
        return f"a median power of {median:.3g} looks like mK²: give {bands.POWER_UNIT}, dividing by 1e6"
    if spectra.max() < MIN_PEAK_POWER and spectra.min() >= 0:
        return f"the power is {spectra.max():.3g} at most, far below any signal: give {bands.POWER_UNIT}"
    if negative := np.count_nonzero(spectra < 0):
        return (
            f"{negative} cells are negative, as if the noise were subtracted: "
            "give the power with its noise, to a model trained with that noise"
        )
    return None


def check_floor(floor: np.ndarray, name: str) -> None:
    """A user's mean noise (3, 10, 10) must have the shape of the one that models train with."""
    if mistake := _wrong_values(floor):
        raise InputError(f"{name}: {mistake}")
    if _misfit(floor) > _FLOOR_TOLERANCE:
        if _misfit(floor.swapaxes(1, 2)) <= _FLOOR_TOLERANCE:
            raise InputError(f"{name} looks transposed: rows are k∥ and columns k⊥")
        raise InputError(
            f"{name} departs by {_misfit(floor):.0%} from the shape of SKA-Low's mean noise, "
            "which is all that the model was trained for"
        )


def _misfit(floor: np.ndarray) -> float:
    ratio = floor / FLOOR_100H[:, None, :]
    return float(np.sqrt(np.mean((ratio / np.median(ratio) - 1) ** 2)))


def noise_level(spectra: np.ndarray) -> np.ndarray:
    """For each band of (..., 3, 10, 10), the floor in it as a multiple of that for 100 hours."""
    rise = (spectra[..., _ROWS, _OUTER] - spectra[..., _ROWS, _INNER]).mean(-1)
    return rise / (FLOOR_100H[:, _OUTER] - FLOOR_100H[:, _INNER])


def has_noise(spectra: np.ndarray) -> bool:
    """Whether spectra (3, 10, 10) hold a floor, whichever way round they are."""
    return not all(_matches(float(noise_level(one).mean()), 0) for one in (spectra, spectra.swapaxes(1, 2)))


def check_noise(observed: np.ndarray, levels: np.ndarray, trained: Noise, stated: bool) -> None:
    """Each observation must hold the floor that it is said to, and the model must know that floor."""
    low, high = LEVELS[trained]
    for index, (spectra, level) in enumerate(zip(observed, levels, strict=True)):
        if not low * (1 - _FLOOR_TOLERANCE) <= level <= high * (1 + _FLOOR_TOLERANCE):
            raise InputError(f"noise= gives {_describe(level)}, but {_model_has(trained, level)}")
        by_band = zip(bands.NAMES, noise_level(spectra), noise_level(spectra.swapaxes(1, 2)), strict=True)
        for band, found, transposed in by_band:
            where = f"observation {index}: {band}"
            if transposed > found and not _matches(transposed, 0):
                raise InputError(
                    f"{where} looks transposed, as its noise rises down the rows: rows are k∥ and columns k⊥"
                )
            if not _matches(found, level):
                known = stated and trained == "ska" and not _matches(found, 0)
                conflict = f"noise= gives {_describe(level)}" if known else _model_has(trained, found)
                raise InputError(f"{where} has {_describe(found)}, but {conflict}")
        # The three bands together tell the floor more closely than one does.
        found = float(noise_level(spectra).mean())
        if (
            level
            and not (1 - _LEVEL_TOLERANCE) * level - _BRIGHT_SIGNAL < found < (1 + _LEVEL_TOLERANCE) * level
        ):
            raise InputError(
                f"observation {index} has {_describe(found)}, not {_describe(level)}: "
                "give its mean noise as noise=FILES, to a model with task.noise=ska"
            )


def _matches(found: float, level: float) -> bool:
    if level == 0:
        return found < NAMED_LEVELS["ska-1000h"] / 3
    # Scatter moves one band's estimate by 6% of itself.
    return 0.65 * level - _BRIGHT_SIGNAL < found < 1.35 * level


def _describe(level: float) -> str:
    return "no noise floor" if _matches(level, 0) else f"the noise floor of about {100 / level:.0f} h"


def _model_has(trained: Noise, found: float) -> str:
    names = [name for name, level in NAMED_LEVELS.items() if _matches(found, level)]
    remedy = (
        f"use one trained with task.noise={names[0]}"
        if names
        else "check the order of the bands and the units"
    )
    return f"the model has task.noise={trained}{' (100 to 1000 h)' * (trained == 'ska')}: {remedy}"
