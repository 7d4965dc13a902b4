"""HDF5 files and Zarr folders."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import zarr

from hpcml.errors import InputError
from hpcml.stores.importing.fields import Blocks, Field, spans
from hpcml.stores.store import Store


def hdf5_fields(path: Path, sparse: bool) -> list[Field]:
    """Each member of a compound dataset is a field, named `dataset/member`."""
    fields: list[Field] = []

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            fields.extend(_hdf5_field(path, node, member, sparse) for member in node.dtype.names or [None])

    with h5py.File(path, "r") as file:
        file.visititems(visit)
    return fields


def _hdf5_field(path: Path, dataset: h5py.Dataset, member: str | None, sparse: bool) -> Field:
    name, shape, chunks = dataset.name.lstrip("/"), dataset.shape, dataset.chunks
    dtype = dataset.dtype[member] if member else dataset.dtype
    is_text = h5py.check_string_dtype(dtype) is not None

    def read(axis: int) -> Blocks:
        with h5py.File(path, "r") as file:
            source = file[name]
            if not sparse and not source.is_virtual:
                whole = math.prod(-(-size // chunk) for size, chunk in zip(shape, chunks or (), strict=False))
                written = source.id.get_num_chunks() if chunks else min(1, source.id.get_storage_size())
                _check_chunks(field, written, whole)
            for block in _slices(source.fields(member) if member else source, shape, chunks, axis):
                yield np.strings.decode(block.astype(bytes), "utf-8") if is_text else block

    full_name = f"{name}/{member}" if member else name
    field = Field(path, full_name, shape + dtype.shape, np.dtype(str) if is_text else dtype.base, read)
    return _with_attributes(field, dataset.attrs)


def zarr_fields(path: Path, sparse: bool) -> list[Field]:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return [_zarr_field(path, root, sparse)]
    if "hpcml" in root.attrs:
        Store(path).verify()
    members = sorted(root.members(max_depth=None))
    return [_zarr_field(path, node, sparse) for _, node in members if isinstance(node, zarr.Array)]


def _zarr_field(path: Path, array: zarr.Array, sparse: bool) -> Field:
    is_text = array.dtype.kind in "OSTU"

    def read(axis: int) -> Blocks:
        if not sparse:
            _check_chunks(field, array.nchunks_initialized, array.nchunks)
        for block in _slices(array, array.shape, array.chunks, axis):
            yield np.array(block.tolist(), str) if is_text else block

    field = Field(path, array.path, array.shape, np.dtype(str) if is_text else array.dtype, read)
    return _with_attributes(field, array.attrs)


def _slices(source: Any, shape: tuple[int, ...], chunks: tuple[int, ...] | None, axis: int) -> Blocks:
    if not shape:
        yield np.asarray(source[()])[None]
        return
    for span in spans(shape, axis, chunks[axis] if chunks else 1):
        yield source[(*[slice(None)] * axis, span)]


def _check_chunks(field: Field, written: int, whole: int) -> None:
    if written < whole:
        raise InputError(
            f"{field}: only {written} of its {whole} chunks are there, as if it was not written or copied to "
            "the end. If the others are meant to hold the fill value, give sparse=true"
        )


def _with_attributes(field: Field, attributes: Mapping[str, Any]) -> Field:
    """The unit, and the conventions of netCDF and xarray for missing and packed values."""

    def scalar(name: str, default: Any = None) -> Any:
        values = np.ravel(attributes.get(name, []))
        value = values[0].item() if values.size == 1 and values.dtype != object else default
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    field = replace(field, unit=str(scalar("unit") or scalar("units") or ""))
    if isinstance(missing := scalar("_FillValue"), int | float):
        field = field.require(lambda block: block != missing, "which marks a missing value")
    scale, offset, packed = scalar("scale_factor", 1), scalar("add_offset", 0), field
    if (scale, offset) == (1, 0):
        return field
    return replace(
        field,
        dtype=np.dtype(float),
        read=lambda axis: (block.astype(float) * scale + offset for block in packed.blocks(axis)),
    )
