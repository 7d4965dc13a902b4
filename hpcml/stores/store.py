"""Reading a store. Zarr reads a missing shard as zeros, so every file is checked against a manifest."""

import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np
import zarr

from hpcml.errors import InputError, unknown
from hpcml.files import StrPath, check_format, file_digest, json_digest, read_json
from hpcml.stores.schema import SPLITS, Schema
from hpcml.stores.shards import read_rows

FORMAT_VERSION = 1
SPLIT_ARRAY = "split"
"""One code for each row: its split's position in SPLITS, or -1."""
_BLOCK_BYTES = 2**26
_SETTLED_NS = 2 * 10**9
"""File systems round timestamps, so a file that changed more recently could change again unnoticed."""

_found_intact: dict[tuple[Path, str], tuple[int, ...] | None] = {}
"""The stamp that a file had when this process found it to have a digest."""


class StoreError(InputError):
    """The store is incomplete or damaged, which is no fault of whoever was reading it."""


class Store:
    """A Zarr group with one sharded array for each quantity, and hpcml's header in its attributes."""

    def __init__(self, path: StrPath) -> None:
        """Open a store, which may still be incomplete."""
        self.path = Path(path).expanduser().resolve()
        if not self.path.exists():
            raise InputError(f"there is no store at {str(Path(path))!r}: {_hint(self.path)}")
        metadata = self.path / "zarr.json"
        header = read_json(metadata).get("attributes", {}).get("hpcml") if metadata.exists() else None
        if header is None:
            raise InputError(f"{str(Path(path))!r} is not an hpcml store")
        check_format(self.path, header["format_version"], FORMAT_VERSION)
        self.schema = Schema.parse(header["schema"])
        self.manifest: dict[str, str] | None = header["manifest"]
        """The digest of each file. It is written last, and marks the store as complete."""
        self.pending = self.path / ".pending"
        """Until then, this has a receipt for each shard that is done."""
        self._chunk_rows: dict[str, int] = {}

    @property
    def checksum(self) -> str | None:
        return None if self.manifest is None else json_digest(self.manifest)

    @property
    def shards_done(self) -> str:
        """While it is incomplete."""
        return f"{len(list(self.pending.glob('*.json')))} of {len(self.schema.shards)} shards"

    def shard_file(self, array: str, shard: int) -> str:
        return "/".join([array, "c", str(shard), *"0" * len(self.schema.arrays[array].shape)])

    def is_intact(self, file: str, digest: str) -> bool:
        path = self.path / file
        stamp = _stamp(path)
        intact = path.is_file() and file_digest(path) == digest
        _found_intact[path, digest] = stamp if intact else None
        return intact

    def _is_unchanged(self, file: str) -> bool:
        """Since it was last found intact. Streaming reads each file in every epoch."""
        stamp = _found_intact.get((self.path / file, (self.manifest or {}).get(file, "")))
        return stamp is not None and stamp == _stamp(self.path / file)

    def bad_files(self, files: Iterable[str] | None = None) -> list[str]:
        """Those of `files`, or of all in the manifest, that are not as they were written."""
        manifest = self.manifest or {}
        names = list(manifest if files is None else files)
        with ThreadPoolExecutor(4) as pool:
            intact = pool.map(self.is_intact, names, [manifest[name] for name in names])
        return [name for name, whole in zip(names, intact, strict=True) if not whole]

    def is_whole(self) -> bool:
        return self.manifest is not None and not self.bad_files()

    def verify(self, files: Iterable[str] | None = None) -> None:
        """Refuse a store that is incomplete or has bad files."""
        if self.manifest is None:
            raise StoreError(
                f"the store {self.path} is incomplete, with {self.shards_done}: "
                "repeat the command that makes it, or queue behind its job with --after"
            )
        if bad := self.bad_files(files):
            name = bad[0]
            problem = "damaged" if (self.path / name).exists() else "missing"
            raise StoreError(
                f"in the store {self.path}, {name} is {problem}: repeat the command that made it to mend it"
            )

    @cached_property
    def _split_codes(self) -> np.ndarray:
        self.verify([f"{SPLIT_ARRAY}/zarr.json", f"{SPLIT_ARRAY}/c/0"])
        return np.asarray(zarr.open_array(self.path / SPLIT_ARRAY, mode="r")[:])

    def rows(self, split: str) -> np.ndarray:
        if split not in SPLITS:
            raise unknown("split", split, SPLITS)
        return np.flatnonzero(self._split_codes == SPLITS.index(split))

    def read(self, array: str, rows: np.ndarray) -> np.ndarray:
        """The given rows, which ascend."""
        spec, shard_rows = self.schema.arrays[array], self.schema.shard_rows
        shards, starts, counts = np.unique(rows // shard_rows, return_index=True, return_counts=True)
        metadata, files = f"{array}/zarr.json", [self.shard_file(array, shard) for shard in shards]
        self.verify([file for file in (metadata, *files) if not self._is_unchanged(file)])
        if array not in self._chunk_rows:
            self._chunk_rows[array] = zarr.open_array(self.path / array, mode="r").chunks[0]
        values = np.empty((len(rows), *spec.shape), np.dtype(spec.dtype).newbyteorder("<"))
        for file, start, count in zip(files, starts, counts, strict=True):
            part = slice(start, start + count)
            read_rows(
                self.path / file, shard_rows, self._chunk_rows[array], rows[part] % shard_rows, values[part]
            )
        return values.astype(spec.dtype, copy=False)

    def blocks(self, arrays: Sequence[str], rows: np.ndarray) -> Iterator[np.ndarray]:
        """`rows` in groups of whole shards, each small enough to read at once."""
        row_bytes = sum(self.schema.arrays[name].row_bytes for name in arrays)
        block_rows = self.schema.shard_rows * max(1, _BLOCK_BYTES // (row_bytes * self.schema.shard_rows))
        yield from np.split(rows, np.flatnonzero(np.diff(rows // block_rows)) + 1)


def _stamp(path: Path) -> tuple[int, ...] | None:
    """What any write to the file would change. None if it is missing, or has only just been written."""
    try:
        stat = path.stat()
    except FileNotFoundError:
        return None
    settled = time.time_ns() - stat.st_ctime_ns > _SETTLED_NS
    return (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) if settled else None


def _hint(missing: Path) -> str:
    neighbours = [metadata.parent.name for metadata in missing.parent.glob("*/zarr.json")]
    nearest = get_close_matches(missing.name, neighbours, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else "make it with `hpcml simulate` or `hpcml import`"
