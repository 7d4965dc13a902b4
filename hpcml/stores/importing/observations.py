"""The observations that users hand to `hpcml predict`, a block at a time."""

import math
from collections.abc import Sequence
from pathlib import Path

from hpcml.errors import InputError
from hpcml.options import Options
from hpcml.stores.importing.contents import Contents
from hpcml.stores.importing.fields import Blocks, Field, regroup
from hpcml.stores.schema import Schema

_BLOCK_VALUES, _BLOCK_ROWS = 2**20, 2**12


class FileConditions(Options):
    """The keys of `hpcml predict` that say where in the files the observations are."""

    array: str | list[str] | None = None
    """An array's name, or a table's columns. By default, as in training, or the only one that fits."""
    axes: list[int] | None = None
    """The file's axes in the order of training. The first counts the observations."""
    sparse: bool = False
    """Read HDF5 and Zarr chunks that were never written as the fill value."""


def read_observations(
    files: Sequence[Path], schema: Schema, name: str, conditions: FileConditions | None = None
) -> Blocks:
    """Blocks of rows like those of the store's array `name`, in the files' own dtype.

    The files are npy, npz, HDF5, Zarr, stores or text tables, each with one observation or many.
    """
    shape = schema.arrays[name].shape
    fields = [_observations(file, schema, name, conditions or FileConditions()) for file in files]
    blocks = (block.reshape(-1, *shape) for field in fields for block in field.blocks())
    return regroup(blocks, min(_BLOCK_ROWS, max(1, _BLOCK_VALUES // math.prod(shape))))


def observation_count(found: tuple[int, ...], shape: tuple[int, ...]) -> int | None:
    """How many rows of `shape` an array holds, if it differs from them by axes of length 1 at most."""
    row = [size for size in shape if size != 1]
    if found and [size for size in found[1:] if size != 1] == row:
        return found[0]
    return 1 if [size for size in found if size != 1] == row else None


def _observations(file: Path, schema: Schema, name: str, conditions: FileConditions) -> Field:
    spec, contents = schema.arrays[name], Contents.of(file, conditions.sparse)
    columns = schema.attributes.get("columns", {}).get(name)
    if conditions.array:
        found = contents.find(conditions.array)
    elif contents.is_table and columns and any(field.columns for field in contents.fields):
        found = contents.find(columns)
    elif contents.is_table or len(contents.fields) == 1:
        found = contents.find(file.name)
    else:
        found = [field for field in contents.fields if field.name == name]
        found = found or [field for field in contents.fields if observation_count(field.shape, spec.shape)]
    if len(found) != 1:
        wanted = f"the columns {', '.join(columns)}" if columns else f"rows of the shape {spec.shape}"
        raise InputError(f"{contents}, and the model takes {wanted}: say which to use with array=NAME")

    field = found[0].checked()
    if conditions.axes:
        field = field.transposed(conditions.axes)
    count = observation_count(field.shape, spec.shape)
    if field.is_text or count is None:
        held = "text" if field.is_text else f"the shape {field.shape}"
        raise InputError(
            f"{field}: has {held}, and the model takes rows of numbers of the shape {spec.shape}"
        )
    column_units = schema.attributes.get("column_units", {}).get(name, [])
    for (title, unit), trained in [
        ((field.name, field.unit), spec.unit),
        *zip(field.columns, column_units, strict=False),
    ]:
        if unit and trained and unit != trained:
            raise InputError(f"{file}, {title}: is in {unit!r}, and the model was trained on {trained!r}")
    return field if field.shape[:1] == (count,) else field.as_one_row()
