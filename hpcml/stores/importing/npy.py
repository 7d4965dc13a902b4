"""NumPy's .npy and .npz, read from front to back, which is all that a compressed member allows."""

import math
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import IO

import numpy as np

from hpcml.errors import InputError
from hpcml.files import full_disk_named
from hpcml.stores.importing.fields import BLOCK_VALUES, Blocks, Field, derive, spans

_Opener = Callable[[], AbstractContextManager[IO[bytes]]]


def npy_fields(path: Path) -> list[Field]:
    return _members(_field(path, "", lambda: path.open("rb"), path.stat().st_size))


def npz_fields(path: Path) -> list[Field]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    arrays = [
        _field(path, one.filename.removesuffix(".npy"), partial(_open_member, path, one), one.file_size)
        for one in members
    ]
    return [member for array in arrays for member in _members(array)]


def _members(array: Field) -> list[Field]:
    """Those of a list of records, named `array/member`; or else the array itself."""
    if not array.dtype.names or len(array.shape) != 1:
        return [array]
    return [
        replace(
            derive(itemgetter(name), array, row_shape=array.dtype[name].shape),
            name=f"{array.name}/{name}".lstrip("/"),
            dtype=array.dtype[name].base,
        )
        for name in array.dtype.names
    ]


@contextmanager
def _open_member(path: Path, member: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as stream:
        yield stream


def _field(path: Path, name: str, opener: _Opener, size: int) -> Field:
    with opener() as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(stream)
        offset = stream.tell()
    stored_shape = (shape[::-1] if fortran_order else shape) or (1,)

    def read(axis: int) -> Blocks:
        with opener() as stream:
            stream.seek(offset)
            stored_axis = len(shape) - 1 - axis if fortran_order else axis
            for block in _slices(stream, stored_shape, dtype, stored_axis):
                block = block.astype(str) if dtype.kind == "S" else block
                yield block.T if fortran_order else block

    field = Field(path, name, shape, np.dtype(str) if dtype.kind == "S" else dtype, read)
    if not dtype.hasobject and size < (needed := offset + math.prod(shape) * dtype.itemsize):
        raise InputError(f"{field}: is cut short, with {size} of the {needed} bytes that {shape} needs")
    return field


def _take(stream: IO[bytes], dtype: np.dtype, *shape: int) -> np.ndarray:
    return np.frombuffer(stream.read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)


def _slices(stream: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, axis: int) -> Blocks:
    """Along one axis of a C-ordered array."""
    before, length, after = shape[:axis], shape[axis], shape[axis + 1 :]
    outer, inner = math.prod(before), math.prod(after)
    if outer == 1:
        for span in spans(shape, axis):
            yield _take(stream, dtype, *before, span.stop - span.start, *after)
        return

    # Each slice is scattered over the whole file. So transpose slab by slab into a temporary file, where
    # a slice is one run of bytes in each slab.
    slabs = list(spans((outer, length, inner)))
    with (
        tempfile.SpooledTemporaryFile(8 * BLOCK_VALUES) as spool,
        full_disk_named(Path(tempfile.gettempdir())),
    ):
        for slab in slabs:
            width = slab.stop - slab.start
            for span in spans((length, inner)) if width == 1 else [slice(0, length)]:
                spool.write(
                    _take(stream, dtype, width, span.stop - span.start, inner).swapaxes(0, 1).tobytes()
                )
        for span in spans(shape, axis):
            count = span.stop - span.start
            block = np.empty((count, outer, inner), dtype)
            for slab in slabs:
                width = slab.stop - slab.start
                spool.seek((slab.start * length + span.start * width) * inner * dtype.itemsize)
                block[:, slab] = _take(spool, dtype, count, width, inner)
            yield block.swapaxes(0, 1).reshape(*before, count, *after)
