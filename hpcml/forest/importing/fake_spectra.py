"""The format `fake_spectra`: the HDF5 files that the package of that name saves."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcml.errors import InputError
from hpcml.forest.importing import sightlines as s
from hpcml.stores.importing.contents import Contents
from hpcml.stores.importing.fields import Field, derive, faults_named
from hpcml.stores.importing.importer import Dataset, Importer

_HEADER = ("redshift", "hubble", "box", "omegam", "omegab", "omegal")
_SMALLEST_BOX_KPC_H = 1000
_CALLS = {
    "colden/H/1": "get_col_density",
    "temperature/H/1": "get_temp",
    "velocity/H/1": "get_velocity",
}


class FakeSpectraImporter(Importer):
    options_type = s.SightlineOptions

    @classmethod
    def recognises(cls, path: Path) -> bool:
        if not (path.is_file() and h5py.is_hdf5(path)):
            return False
        with faults_named(path), h5py.File(path, "r") as file:
            return all(name in file for name in ("Header", "spectra/cofm", "spectra/axis", "colden"))

    def read(self, files: Sequence[Path], keys: Mapping[str, Any]) -> Dataset:
        options = s.SightlineOptions.parse(keys, other_keys=["format"])
        contents = [Contents.of(file, options.sparse) for file in files]
        return s.forest_dataset([_sightlines(one) for one in contents], options, contents)


def _header(path: Path) -> dict[str, float]:
    with faults_named(path), h5py.File(path, "r") as file:
        attributes = dict(file["Header"].attrs) if "Header" in file else {}
    if lacking := [name for name in _HEADER if name not in attributes]:
        raise InputError(f"{path}: its Header lacks {', '.join(lacking)}, so it is not from fake_spectra")
    header = {name: float(np.ravel(attributes[name])[0]) for name in (*_HEADER, "Hz") if name in attributes}
    for name, value in header.items():
        if not (0 < value < math.inf or (name, value) == ("omegab", 0)):
            raise InputError(f"{path}: {name} in its Header is {value}, not a positive number")
    # The file keeps the snapshot's unit of length, and does not say which that is.
    if header["box"] < _SMALLEST_BOX_KPC_H:
        raise InputError(
            f"{path}: box in its Header is {header['box']:g}, too small for kpc/h: if it is in Mpc/h, "
            "multiply it by 1000 there; if not, name the fields with format=sightlines"
        )
    return header


def _sightlines(contents: Contents) -> s.Sightlines:
    header, fields = _header(contents.file), {field.name: field for field in contents.fields}
    for name, call in _CALLS.items():
        if name not in fields:
            raise InputError(f'{contents.file}: has no {name}: call {call}("H", 1) before save_file()')
    redshift, hubble = header["redshift"], header["hubble"]
    expansion = header.get("Hz") or s.hubble_kms_mpc(redshift, hubble, header["omegam"], header["omegal"])
    column = s.not_negative(fields["colden/H/1"].checked(), "a column density")
    box_mpc_h = header["box"] / 1000
    pixel_mpc = box_mpc_h / column.shape[-1] / hubble / (1 + redshift)

    density = None
    if header["omegab"] and (hydrogen := fields.get("density_weight_density/H/1")):
        mean_cm3 = s.mean_hydrogen_cm3(redshift, hubble, header["omegab"])
        density = s.scaled(s.not_negative(hydrogen.checked(), "a density"), 1 / mean_cm3)
    return s.Sightlines(
        redshift,
        pixel_kms=expansion * pixel_mpc,
        box_mpc_h=box_mpc_h,
        # The package multiplies peculiar velocities by √a once more before it stores them.
        velocity=s.scaled(_along(fields["velocity/H/1"], fields["spectra/axis"]), math.sqrt(1 + redshift)),
        temperature=s.not_negative(fields["temperature/H/1"].checked(), "a temperature"),
        density=density,
        tau_real=s.scaled(column, s.LYMAN_ALPHA_CM2_KMS / (expansion * pixel_mpc)),
    )


def _along(velocity: Field, axis: Field) -> Field:
    """Each sightline's own component."""
    if velocity.shape[2:] != (3,):
        raise InputError(f"{velocity}: has the shape {velocity.shape}, not (sightlines, pixels, 3)")
    axis = axis.checked().require(lambda block: np.isin(block, (1, 2, 3)), "not 1, 2 or 3")
    return derive(
        lambda v, a: v[np.arange(len(v)), :, a.astype(int) - 1],
        velocity.checked(),
        axis,
        row_shape=velocity.shape[1:2],
    )
