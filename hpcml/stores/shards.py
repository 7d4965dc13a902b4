"""Decoding rows from one shard file, as the writer lays it out: Blosc chunks, then their index.

Zarr's own reader spends a millisecond of Python on each shard and copies the values several times, which
a background thread takes out of training. See the sharding codec in the Zarr 3 specification.
"""

import os
from pathlib import Path

import numpy as np
from numcodecs import Blosc

_CHECKSUM_BYTES = 4
"""After the index. The manifest's digest already covers the whole file."""
_ENTRY = np.dtype([("offset", "<u8"), ("length", "<u8")])


def read_rows(path: Path, shard_rows: int, chunk_rows: int, rows: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` with these rows, which ascend and count from the shard's start."""
    index_bytes = shard_rows // chunk_rows * _ENTRY.itemsize
    chunks, starts, counts = np.unique(rows // chunk_rows, return_index=True, return_counts=True)
    with path.open("rb") as file:
        file.seek(-index_bytes - _CHECKSUM_BYTES, os.SEEK_END)
        index = np.frombuffer(file.read(index_bytes), _ENTRY)
        for (offset, length), start, count in zip(index[chunks].tolist(), starts, counts, strict=True):
            file.seek(offset)
            wanted = slice(start, start + count)
            if count == chunk_rows:
                Blosc().decode(file.read(length), out[wanted])
            else:
                chunk = np.empty((chunk_rows, *out.shape[1:]), out.dtype)
                Blosc().decode(file.read(length), chunk)
                out[wanted] = chunk[rows[wanted] % chunk_rows]
