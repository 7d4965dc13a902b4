"""Users' spectra: the challenge's text files, one for each band, or one .npy."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hpcml.errors import InputError
from hpcml.reionization import bands
from hpcml.stores.text import finite_copy, map_npy, read_array

_BANDS = len(bands.NAMES)
_MHZ = r"(?<!\d)(?<!\d\.)(\d{3}(?:\.\d+)?)(?!\.?\d)"
_RANGE = re.compile(rf"(?={_MHZ}(?:mhz)?[-_ ]{_MHZ})", re.IGNORECASE)
_SINGLE = re.compile(rf"{_MHZ}([-_ ]?mhz)?", re.IGNORECASE)
_REDSHIFT = re.compile(r"(?<![a-z])z[-_= ]?0?([5-9](?:[.p]\d+)?)(?!\d)", re.IGNORECASE)


class Spectra(NamedTuple):
    power: np.ndarray
    """Shape (observations, band, k∥, k⊥)."""
    files: np.ndarray | None = None
    """Where each band of each observation was read from."""
    before: int = 0
    after: int = 0
    """Observations in the other blocks of a large file."""

    @property
    def total(self) -> int:
        return self.before + len(self.power) + self.after

    @classmethod
    def of(cls, observed: Any) -> "Spectra":
        """A caller's array is not checked yet."""
        return observed if isinstance(observed, cls) else cls(observed)


def read_spectra(files: Sequence[Path], first: int = 0, count: int | None = None) -> Spectra:
    """`count` observations from `first` on, and by default all."""
    if len(files) != 1 or files[0].suffix.lower() != ".npy":
        return _read_triples(files, first, count)
    stored = map_npy(files[0])
    if stored.ndim > 4 or stored.shape[-3:] != bands.SHAPE:
        raise InputError(f"{files[0]}: has shape {stored.shape}, not (3, 10, 10) or (N, 3, 10, 10)")
    stored = stored.reshape(-1, *bands.SHAPE)
    power = finite_copy(files[0], stored[first:][:count], first)
    return Spectra(power, before=first, after=len(stored) - first - len(power))


def read_blocks(files: Sequence[Path], size: int) -> Iterator[Spectra]:
    """The file is mapped anew for each block, so that the pages of earlier ones are let go."""
    yield (block := read_spectra(files, 0, size))
    while block.after:
        yield (block := read_spectra(files, block.before + size, size))


def _read_triples(files: Sequence[Path], first: int, count: int | None) -> Spectra:
    if not files or len(files) % _BANDS:
        raise InputError(f"got {len(files)} file(s): give three, one for each band, or one .npy")
    triples = band_triples(files)
    chosen = triples[first:][:count]
    power = np.array([[read_band(file) for file in triple] for triple in chosen])
    return Spectra(power, np.array(chosen, dtype=str), first, len(triples) - first - len(chosen))


def read_band(file: Path) -> np.ndarray:
    spectrum = read_array(file)
    if spectrum.shape != bands.SHAPE[1:]:
        raise InputError(f"{file}: has shape {spectrum.shape}, not 10 rows of k∥ by 10 columns of k⊥")
    return spectrum


def band_triples(files: Sequence[Path]) -> list[Sequence[Path]]:
    """Triples of files in order of band."""
    named = [parse_name(file) for file in files]
    if not any(named):
        return [files[start : start + _BANDS] for start in range(0, len(files), _BANDS)]

    groups: dict[Path | None, list[tuple[int, Path]]] = {}
    for file, name in zip(files, named, strict=True):
        if name is None:
            raise InputError(f"{file}: its name gives no band, though other files' do: name all or none")
        band, rest = name
        groups.setdefault(rest if len(files) > _BANDS else None, []).append((band, file))
    for group in groups.values():
        found = [band for band, _ in group]
        for band, label in enumerate(bands.NAMES):
            if band not in found:
                raise InputError(f"no file for {label} goes with {group[0][1]}")
        if len(found) > _BANDS:
            raise InputError(f"a band is given twice for the observation in {group[0][1]}")
    return [[file for _, file in sorted(group)] for group in groups.values()]


def parse_name(file: Path) -> tuple[int, Path] | None:
    """The band in a name such as Pk_151.0_165.9.txt, Pk_158MHz.txt or z7.96.txt, and the path without it."""
    # A pair of numbers, or the unit, marks a frequency. A bare number is one only if it starts a band.
    candidates = [
        ((float(match[1]) + float(match[2])) / 2, match.start(1), match.end(2))
        for match in _RANGE.finditer(file.name)
        if 10 < float(match[2]) - float(match[1]) < 20
    ] or [
        (float(match[1]), *match.span())
        for match in _SINGLE.finditer(file.name)
        if match[2] or any(float(match[1]) == low for low, _ in bands.EDGES_MHZ)
    ]
    candidates = candidates or [
        (bands.REST_FREQUENCY_MHZ / (1 + float(match[1].lower().replace("p", "."))), *match.span())
        for match in _REDSHIFT.finditer(file.name)
    ]
    if not candidates:
        return None
    frequency_mhz, start, end = candidates[-1]
    for band, (low, high) in enumerate(bands.EDGES_MHZ):
        if low <= frequency_mhz <= high:
            return band, file.parent / (file.name[:start] + file.name[end:])
    raise InputError(f"{file}: {frequency_mhz:g} MHz is in none of the bands ({', '.join(bands.NAMES)})")
