"""The format `nyx`: FITS files with the cosmology in one table and a skewer in each row of the next."""

import gzip
import warnings
from collections.abc import Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import IO, Any

import numpy as np

from hpcml.errors import InputError
from hpcml.forest.importing import sightlines as s
from hpcml.stores.importing.contents import Contents
from hpcml.stores.importing.fields import Blocks, Field, derive, faults_named, spans
from hpcml.stores.importing.importer import Dataset, Importer

_COSMOLOGY = ("LIT_H", "OB0", "OM0", "ODE0", "Z", "NG", "LBOX")
_SKEWERS = ("ODEN", "VEL_Z", "T")


class NyxImporter(Importer):
    options_type = s.SightlineOptions

    @classmethod
    def recognises(cls, path: Path) -> bool:
        """No other format reads FITS, so we are best placed to say what a file lacks."""
        return path.name.lower().removesuffix(".gz").endswith((".fits", ".fit"))

    def read(self, files: Sequence[Path], keys: Mapping[str, Any]) -> Dataset:
        options = s.SightlineOptions.parse(keys, other_keys=["format"])
        tables = [_tables(file) for file in files]
        contents = [Contents(file, columns) for file, (_, columns) in zip(files, tables, strict=True)]
        return s.forest_dataset([_sightlines(*table) for table in tables], options, contents)


def _sightlines(header: dict[str, float], columns: list[Field]) -> s.Sightlines:
    fields = {field.name.upper(): field for field in columns}
    redshift, hubble = header["Z"], header["LIT_H"]
    expansion = s.hubble_kms_mpc(redshift, hubble, header["OM0"], header["ODE0"])
    side_kms = header.get("VSIDE", expansion / (1 + redshift) * header["LBOX"] / hubble)
    density = s.not_negative(fields["ODEN"].checked(), "a density")
    tau_real = None
    if "X_HI" in fields:
        mean_cm3 = header.get("NH_BAR", s.mean_hydrogen_cm3(redshift, hubble, header["OB0"]))
        neutral = s.not_negative(fields["X_HI"].checked(), "a neutral fraction")
        tau_real = s.scaled(derive(np.multiply, neutral, density), mean_cm3 * s.opacity_cm3(expansion))
    return s.Sightlines(
        redshift,
        pixel_kms=side_kms / header["NG"],
        box_mpc_h=header["LBOX"] * density.shape[-1] / header["NG"],
        velocity=fields["VEL_Z"].checked(),
        temperature=s.not_negative(fields["T"].checked(), "a temperature"),
        density=density,
        tau_real=tau_real,
    )


def _open(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb")


def _tables(path: Path) -> tuple[dict[str, float], list[Field]]:
    from astropy.io import fits

    # astropy only warns of a file that is cut short. We find that out ourselves, and say where.
    with faults_named(path), warnings.catch_warnings(action="ignore"), fits.open(path, memmap=False) as hdus:
        for number, needed in ((1, _COSMOLOGY), (2, _SKEWERS)):
            is_table = len(hdus) > number and isinstance(hdus[number], fits.BinTableHDU)
            names = [name.upper() for name in hdus[number].columns.names] if is_table else []
            if lacking := [name for name in needed if name not in names]:
                raise InputError(
                    f"{path}: HDU {number} lacks {', '.join(lacking)}: it is cut short, or not Nyx's skewers"
                )
        row = hdus[1].data[0]
        header = {
            name.upper(): float(row[name]) for name in hdus[1].columns.names if isinstance(row[name], Real)
        }
        for name in (*_COSMOLOGY, "VSIDE", "NH_BAR"):
            if not 0 < header.get(name, 1) < np.inf:
                raise InputError(f"{path}: {name} in HDU 1 is {header[name]}, not a positive number")
        table, offset = hdus[2], hdus.fileinfo(2)["datLoc"]
        record = table.columns.dtype.newbyteorder(">")
        return header, [_column(path, offset, table.header["NAXIS2"], record, one) for one in table.columns]


def _column(path: Path, offset: int, rows: int, record: np.dtype, column: Any) -> Field:
    """Read by hand, since astropy would load or map the whole table."""
    name, scale, zero = column.name, column.bscale or 1, column.bzero or 0

    def read(_: int) -> Blocks:
        with _open(path) as file:
            file.seek(offset)
            for span in spans((rows, max(1, record.itemsize // 8))):
                data = file.read((span.stop - span.start) * record.itemsize)
                if (reached := span.start + len(data) // record.itemsize) < span.stop:
                    raise InputError(
                        f"{path}: is cut short in row {reached} of HDU 2, which should have {rows}"
                    )
                values = np.frombuffer(data, record)[name]
                yield values if (scale, zero) == (1, 0) else values.astype(float) * scale + zero

    return Field(path, name, (rows, *record[name].shape), record[name].base, read)
