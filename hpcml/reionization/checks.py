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
_BAND_TOLERANCE = 0.35
"""The same for one band alone, whose estimate scatters by 6%."""
_BRIGHT_SIGNAL = 0.03
"""The most that a signal lowers the floor found, as a multiple of that for 100 hours."""

# In these k∥ rows, the floor rises steeply between these k⊥ columns, while any signal is faint and falling.
_ROWS, _INNER, _OUTER = slice(5, None), 6, 9


def check_values(observed: np.ndarray, first: int = 0) -> None:
    """Messages count the observations from `first`."""
    if observed.shape[1:] != bands.SHAPE:
        raise InputError(
            f"the spectra have shape {observed.shape}, not (N, 3, 10, 10): observation, band, k∥, k⊥"
        )
    if mistake := _wrong_values(observed):
        raise InputError(f"observation {first + mistake[0]}: {mistake[1]}")


def _wrong_values(observed: np.ndarray) -> tuple[int, str] | None:
    """The place of an observation whose values cannot be right, and why."""
    cells = observed.reshape(len(observed), len(bands.NAMES), -1)
    median = np.median(cells, axis=2).max(axis=1)
    peak, negative = cells.max(axis=(1, 2)), (cells < 0).sum(axis=(1, 2))
    if (one := _first((peak == 0) & (negative == 0))) is not None:
        return one, "every value is zero"
    unit = bands.POWER_UNIT
    if (one := _first(median > MAX_MEDIAN_POWER)) is not None:
        return one, f"a median power of {median[one]:.3g} looks like mK²: give {unit}, dividing by 1e6"
    if (one := _first((peak < MIN_PEAK_POWER) & (negative == 0))) is not None:
        return one, f"the power is {peak[one]:.3g} at most, far below any signal: give {unit}"
    remedy = "give the power with its noise, to a model trained with that noise"
    if (one := _first(negative > 0)) is not None:
        return one, f"{negative[one]} cells are negative, as if the noise were subtracted: {remedy}"
    return None


def _first(wrong: np.ndarray) -> int | None:
    return int(wrong.argmax()) if wrong.any() else None


def check_floor(floor: np.ndarray, name: str) -> None:
    """A user's mean noise (3, 10, 10) must have the shape of the one that models train with."""
    if mistake := _wrong_values(floor[None]):
        raise InputError(f"{name}: {mistake[1]}")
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


def check_noise(observed: np.ndarray, levels: np.ndarray, trained: Noise, stated: bool, first: int) -> None:
    """Each observation must hold the floor that it is said to, and the model must know that floor."""
    low, high = LEVELS[trained]
    unknown = levels[(levels < low * (1 - _FLOOR_TOLERANCE)) | (levels > high * (1 + _FLOOR_TOLERANCE))]
    if unknown.size:
        raise InputError(f"noise= gives {_describe(unknown[0])}, but {_model_has(trained, unknown[0])}")

    by_band, if_transposed = noise_level(observed), noise_level(observed.swapaxes(2, 3))
    transposed = (if_transposed > by_band) & ~_matches(if_transposed, 0)
    if (place := _first(transposed | ~_matches(by_band, levels[:, None]))) is not None:
        index, band = divmod(place, len(bands.NAMES))
        where, found = f"observation {first + index}: {bands.NAMES[band]}", by_band[index, band]
        if transposed[index, band]:
            raise InputError(
                f"{where} looks transposed, as its noise rises down the rows: rows are k∥ and columns k⊥"
            )
        known = stated and trained == "ska" and not _matches(found, 0)
        conflict = f"noise= gives {_describe(levels[index])}" if known else _model_has(trained, found)
        raise InputError(f"{where} has {_describe(found)}, but {conflict}")

    # The three bands together tell the floor more closely than one does.
    pooled = by_band.mean(axis=1)
    if (one := _first(~_matches(pooled, levels, _LEVEL_TOLERANCE))) is not None:
        raise InputError(
            f"observation {first + one} has {_describe(pooled[one])}, not {_describe(levels[one])}: "
            "give its mean noise as noise=FILES, to a model with task.noise=ska"
        )


def _matches(
    found: np.ndarray | float, level: np.ndarray | float, tolerance: float = _BAND_TOLERANCE
) -> np.ndarray:
    near = ((1 - tolerance) * level - _BRIGHT_SIGNAL < found) & (found < (1 + tolerance) * level)
    return np.where(level == 0, found < NAMED_LEVELS["ska-1000h"] / 3, near)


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
