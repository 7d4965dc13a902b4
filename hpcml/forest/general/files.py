"""Spectra in users' files: tables in text or FITS, which may be gzipped, and plain flux."""

import gzip
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from hpcml.errors import InputError, unknown
from hpcml.forest.general.quasar import Spectrum, forest_of
from hpcml.forest.general.spectra import Conditions, Spectra
from hpcml.stores import text
from hpcml.stores.importing.fields import faults_named
from hpcml.stores.text import Table, read_columns

BLOCK_VALUES = 2**22
NAMES = {
    "wavelength": r"wave(length)?|lambda|lam|wl|wa",
    "loglam": r"log_?(lam(bda)?|wave)",
    "flux": r"(norm_?)?flux(_?norm)?|fl",
    "error": r"(flux_?)?(err(or)?|sig(ma)?|noise|unc(ertainty)?)(_?flux)?|er",
    "ivar": r"(flux_?)?ivar",
    "variance": r"(flux_?)?var(iance)?",
    "continuum": r"cont(i|inuum)?|co",
}
"""What columns are called. `loglam` is log₁₀ of the wavelength, and `ivar` the inverse variance."""
_MISSING = re.compile(r"|[-+]?(nan|inf|infinity)", re.IGNORECASE)
_NAME_AND_UNIT = re.compile(r"(.*?)\s*(?:[(\[](.*)[)\]])?")


class _Column(NamedTuple):
    name: str
    unit: str
    read: Callable[[], np.ndarray]


def read(path: Path, conditions: Conditions) -> Iterator[Spectra]:
    """A quasar's forest; or, with the key pixel_kms, blocks of plain flux."""
    if conditions.z_qso is None and conditions.pixel_kms is None:
        raise InputError(
            "give the quasar's redshift, as in z_qso=2.76, or pixel_kms= and redshift= for plain flux"
        )
    with TemporaryDirectory() as folder:
        plain = _unzipped(path, Path(folder)) if path.suffix.lower() == ".gz" else path
        try:
            if conditions.z_qso is None:
                yield from (Spectra.of_flux(block, conditions) for block in _flux_blocks(plain))
            else:
                yield forest_of(_spectrum(_columns(plain), conditions.columns), conditions)
        except InputError as error:
            message = str(error).replace(str(plain), str(path))
            raise InputError(message if message.startswith(str(path)) else f"{path}: {message}") from None


def _unzipped(path: Path, folder: Path) -> Path:
    limit = text.MAX_TEXT_MIB * 2**20
    with faults_named(path), gzip.open(path) as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise InputError(f"{path}: unzipped, it is over the limit of {text.MAX_TEXT_MIB} MiB")
    (plain := folder / path.stem).write_bytes(content)
    return plain


def _flux_blocks(path: Path) -> list[np.ndarray]:
    """A .npy file has a sightline in each row. In text, they run along the longer side."""
    flux = np.atleast_2d(text.read_array(path))
    if flux.ndim == 2 and len(flux) > flux.shape[1] and (path.suffix.lower() != ".npy" or flux.shape[1] == 1):
        flux = flux.T
    rows = max(1, BLOCK_VALUES // flux[0].size)
    return np.array_split(flux, -(-len(flux) // rows))


def _columns(path: Path) -> list[_Column]:
    with faults_named(path):
        if path.suffix.lower() in (".fits", ".fit"):
            return _fits_columns(path)
        table = read_columns(path)
    titles = table.header or [""] * len(table.columns)
    matches = [_NAME_AND_UNIT.fullmatch(title) for title in titles]
    return [
        _Column(match[1] if match else "", (match and match[2]) or "", partial(_text_values, table, index))
        for index, match in enumerate(matches)
    ]


def _text_values(table: Table, column: int) -> np.ndarray:
    """In a spectrum, a missing value is a bad pixel and no mistake."""
    missing = np.array([bool(_MISSING.fullmatch(cell)) for cell in table.columns[column]])
    if missing.all():
        raise InputError(f"{table.place(0, column)}: the whole column has no values: fill it or remove it")
    columns = list(table.columns)
    columns[column] = tuple(np.where(missing, "0", columns[column]).tolist())
    return np.where(missing, np.nan, replace(table, columns=columns).values(column, np.dtype(float)))


def _fits_columns(path: Path) -> list[_Column]:
    """Of the first table, whether it has a row for each pixel or one row of arrays."""
    from astropy.io import fits

    if path.stat().st_size > text.MAX_TEXT_MIB * 2**20:
        raise InputError(f"{path}: is over the limit of {text.MAX_TEXT_MIB} MiB for one spectrum")
    with warnings.catch_warnings(action="ignore"), fits.open(path, memmap=False) as hdus:
        table = next((hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)), None)
        if table is None:
            raise InputError(f"{path}: has no table: save the wavelength, flux, error and continuum as one")
        return [
            _Column(one.name, one.unit or "", partial(_numbers, one.name, np.array(table.data[one.name])))
            for one in table.columns
        ]


def _numbers(name: str, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "fiu":
        raise InputError(f"the column {name} does not hold numbers")
    return values.astype(float).ravel()


def _spectrum(columns: list[_Column], names: list[str] | None) -> Spectrum:
    roles = names or _roles(columns)
    if len(roles) != len(columns):
        raise InputError(f"columns= names {len(roles)} columns, but there are {len(columns)}")
    for role in roles:
        if role not in (*NAMES, "skip"):
            raise unknown("column", role, [*NAMES, "skip"])
        if role != "skip" and roles.count(role) > 1:
            raise InputError(f"two columns could be the {role}: name them all in order, with columns=")
    found = {role: column for role, column in zip(roles, columns, strict=True) if role != "skip"}
    if "flux" not in found or not found.keys() & {"wavelength", "loglam"}:
        raise InputError(
            f"no wavelength and flux among the {len(columns)} column(s): name them all in order, "
            "as in columns=wavelength,flux,skip,error"
        )
    values = {role: column.read() for role, column in found.items()}
    with np.errstate(all="ignore"):  # What is not finite is a bad pixel.
        if "wavelength" in values:
            wavelength = values["wavelength"] * _angstroms_in(found["wavelength"].unit)
        else:
            wavelength = 10 ** values["loglam"]
        powers = {"error": 1, "variance": 0.5, "ivar": -0.5}
        error = next((values[role] ** power for role, power in powers.items() if role in values), None)
    return Spectrum(wavelength, values["flux"], error, values.get("continuum"))


def _roles(columns: list[_Column]) -> list[str]:
    if any(column.name for column in columns):
        return [
            next((role for role, name in NAMES.items() if re.fullmatch(name, column.name, re.I)), "skip")
            for column in columns
        ]
    usual = ["wavelength", "flux", "error", "continuum"]
    return usual[: len(columns)] if len(columns) <= len(usual) else ["skip"] * len(columns)


def _angstroms_in(unit: str) -> float:
    from astropy import units

    if unit.lower() in ("", "a", "å", "aa", "ang", "angstrom", "angstroms"):
        return 1.0
    try:
        return float(units.Unit(unit).to(units.AA))
    except ValueError:
        raise InputError(f"the wavelength's unit, {unit!r:.40}, is not a length") from None
