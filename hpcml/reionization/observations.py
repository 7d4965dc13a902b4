"""Users' spectra on their way to a model: their noise floor, and how far they lie from its training."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcml.engine.prediction import Table, finite_array
from hpcml.errors import InputError
from hpcml.options import Options
from hpcml.reionization import bands, checks
from hpcml.reionization.files import Spectra, read_spectra
from hpcml.reionization.noise import FLOOR_100H, NAMED_LEVELS, Noise


class Conditions(Options):
    noise: str | Path | list[Path] | None = None
    """What the spectra hold: none, ska-100h, ska-1000h, or the mean noise as files, such as 'noise_*.txt'."""


def subtract_floor(observed: Any, conditions: Conditions, trained: Noise) -> tuple[np.ndarray, np.ndarray]:
    """The signal (N, 3, 10, 10), and each observation's floor as a multiple of that for 100 hours."""
    spectra = Spectra.of(observed)
    power = finite_array(spectra.power)
    checks.check_values(power, spectra.before)
    noise = conditions.noise or trained
    if noise == "ska":
        raise InputError("say which noise the spectra hold: noise=ska-100h, noise=ska-1000h or noise=FILES")
    if isinstance(noise, str) and noise in NAMED_LEVELS:
        floors = NAMED_LEVELS[noise] * FLOOR_100H[None, :, None, :]
    else:
        floors = _read_floors(noise, spectra)
    levels = np.broadcast_to(np.median(floors / FLOOR_100H[:, None, :], axis=(1, 2, 3)), len(power))
    checks.check_noise(power, levels, trained, stated=conditions.noise is not None, first=spectra.before)
    return (power - floors).astype(np.float32), levels.astype(np.float32)


def _read_floors(given: str | Path | list[Path], spectra: Spectra) -> np.ndarray:
    patterns = (
        given if isinstance(given, list) else [given] if Path(given).exists() else str(given).split(",")
    )
    files = []
    for pattern in (Path(one).expanduser() for one in patterns):
        if not (found := [pattern] if pattern.exists() else sorted(pattern.parent.glob(pattern.name))):
            raise InputError(f"noise={pattern} is no file, and none of {', '.join(NAMED_LEVELS)}")
        files += found
    sets = read_spectra(files, count=1).total
    if sets not in (1, spectra.total):
        raise InputError(f"noise= has {sets} sets of three bands, for {spectra.total} observation(s)")
    floors = read_spectra(files, spectra.before if sets > 1 else 0, len(spectra.power)).power
    for floor in floors:
        checks.check_floor(floor, f"noise={files[0]}, ...")
    return floors


@dataclass(frozen=True)
class Origin:
    """Arrays have the shape (observations, 3)."""

    files: np.ndarray | None
    distance: np.ndarray
    """From the training set, in standard deviations for each of its principal axes."""
    training_distances: np.ndarray
    """The percentiles 0 to 100 of the training set's own."""

    def table(self, results: Mapping[str, np.ndarray]) -> Table:
        observation, band = np.indices(self.distance.shape)
        columns = {
            "observation": observation,
            "band": np.array(bands.NAMES)[band],
            "redshift": bands.redshift(bands.CENTRES_MHZ).round(2)[band],
            **results,
            "distance": self.distance,
            "percentile": np.interp(self.distance, self.training_distances, range(101)).round().astype(int),
        }
        if self.files is not None:
            columns["file"] = self.files
        return {name: column.ravel() for name, column in columns.items()}

    def notes(self) -> list[str]:
        """The same words for each block of a large file, so that they are said once."""
        typical, furthest = self.training_distances[[50, 100]]
        if not (self.distance > furthest).any():
            return []
        return [
            f"spectra with a distance over {furthest:.3g} lie outside the training set, whose median is "
            f"{typical:.2g}: the answer for them is an extrapolation"
        ]
