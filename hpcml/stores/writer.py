"""Writing a store from many processes, resumably.

Two writers to one Zarr shard lose rows, so a shard is written under a lease. A receipt with the digests of
its files then marks it as done. When all receipts are in, they become the store's manifest.
"""

import json
import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import zarr
from zarr.codecs import BloscCodec

from hpcml.errors import InputError, RunError
from hpcml.files import file_digest, full_disk_named, read_json, write_json
from hpcml.lease import Lease
from hpcml.stores.schema import SPLITS, Schema
from hpcml.stores.simulation import Simulation
from hpcml.stores.store import FORMAT_VERSION, SPLIT_ARRAY, Store

_CHUNK_BYTES = 2**20
# Without this, a shard of zeros has no file and cannot be told from a lost one.
_WRITE_ALL = {"array.write_empty_chunks": True}


def describe(kind: str, simulation: Simulation) -> Schema:
    return Schema(
        kind=kind,
        parameters=simulation.options.model_dump(mode="json"),
        attributes=json.loads(json.dumps(dict(simulation.attributes))),
        rows=simulation.rows,
        shard_rows=simulation.shard_rows,
        arrays=dict(simulation.arrays),
    )


def check_path(path: Path, schema: Schema) -> None:
    """Raise InputError unless `path` is free, or holds this store."""
    if not _is_free(path) and (change := Store(path).schema.change_to(schema)):
        raise InputError(f"{path} already holds another store ({change}): choose another path")


def _is_free(path: Path) -> bool:
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


class StoreWriter:
    def __init__(self, path: Path) -> None:
        self.store = Store(path)

    @classmethod
    def create(cls, path: Path, schema: Schema, splits: Mapping[str, np.ndarray]) -> "StoreWriter":
        """Start a store, or take up the same one again. Anything else at `path` is left alone."""
        if _is_free(path):
            draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
            _lay_out(draft, schema, splits)
            _write_header(draft, schema, manifest=None)
            draft.replace(path)
        check_path(path, schema)
        return cls(path)

    def discard_damage(self, splits: Mapping[str, np.ndarray]) -> None:
        """Withdraw the receipts of shards that are no longer as they were written."""
        store = self.store = Store(self.store.path)  # Another writer may have sealed it since.
        if store.manifest is None:
            for shard in set(store.schema.shards) - set(self.missing_shards()):
                if not all(store.is_intact(*entry) for entry in read_json(self._receipt(shard)).items()):
                    self._receipt(shard).unlink()
            return
        if not (damaged := set(store.bad_files())):
            return
        for shard in store.schema.shards:
            files = [store.shard_file(name, shard) for name in store.schema.arrays]
            if damaged.isdisjoint(files):
                write_json(self._receipt(shard), {file: store.manifest[file] for file in files})
        for name in (*store.schema.arrays, SPLIT_ARRAY):
            (store.path / name / "zarr.json").unlink(missing_ok=True)
        _lay_out(store.path, store.schema, splits)
        _write_header(store.path, store.schema, manifest=None)
        self.store = Store(store.path)

    def _receipt(self, shard: int) -> Path:
        return self.store.pending / f"{shard}.json"

    def missing_shards(self) -> list[int]:
        # Receipts first: they are removed after the manifest is written.
        missing = [shard for shard in self.store.schema.shards if not self._receipt(shard).exists()]
        return missing if Store(self.store.path).manifest is None else []

    def write_shard(self, shard: int, generate: Callable[[int, int], Mapping[str, np.ndarray]]) -> None:
        store, span = self.store, self.store.schema.shard_span(shard)
        with Lease(self.store.pending / str(shard)) as lease, full_disk_named(store.path):
            if self._receipt(shard).exists():
                return
            values = generate(span.start, span.stop)
            lease.confirm()
            receipt = {}
            for name, spec in store.schema.arrays.items():
                _check_rows(name, values[name], (span.stop - span.start, *spec.shape), span.start)
                file = store.path / store.shard_file(name, shard)
                file.unlink(missing_ok=True)  # Zarr would merge with what a killed writer left.
                with zarr.config.set(_WRITE_ALL):
                    zarr.open_array(store.path / name, mode="r+")[span] = values[name]
                with file.open("rb") as written:
                    os.fsync(written.fileno())
                receipt[store.shard_file(name, shard)] = file_digest(file)
            write_json(self._receipt(shard), receipt)

    def finish(self) -> None:
        """Seal the store, if every shard is there."""
        path, schema = self.store.path, self.store.schema
        with Lease(path):
            if self.missing_shards():
                return
            if Store(path).manifest is None:
                files = [f"{name}/zarr.json" for name in (*schema.arrays, SPLIT_ARRAY)]
                manifest = {file: file_digest(path / file) for file in (*files, f"{SPLIT_ARRAY}/c/0")}
                for shard in schema.shards:
                    manifest |= read_json(self._receipt(shard))
                _write_header(path, schema, manifest)
            shutil.rmtree(self.store.pending, ignore_errors=True)
            for leftover in path.glob("*/c/**/*.partial"):
                leftover.unlink()


def _check_rows(name: str, values: np.ndarray, shape: tuple[int, ...], first_row: int) -> None:
    if values.shape != shape:
        raise RunError(f"the simulation gave {name} the shape {values.shape}, not {shape}")
    finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    if not finite.all():
        raise RunError(f"the simulation gave NaN or infinity in {name}, row {first_row + finite.argmin()}")


def _write_header(path: Path, schema: Schema, manifest: Mapping[str, str] | None) -> None:
    header = {"format_version": FORMAT_VERSION, "schema": schema.model_dump(), "manifest": manifest}
    write_json(path / "zarr.json", {"zarr_format": 3, "node_type": "group", "attributes": {"hpcml": header}})


def _lay_out(path: Path, schema: Schema, splits: Mapping[str, np.ndarray]) -> None:
    for name, spec in schema.arrays.items():
        most = max(1, min(schema.shard_rows, _CHUNK_BYTES // spec.row_bytes))
        chunk_rows = next(rows for rows in range(most, 0, -1) if schema.shard_rows % rows == 0)
        zarr.create_array(
            path / name,
            shape=(schema.rows, *spec.shape),
            dtype=spec.dtype,
            chunks=(chunk_rows, *spec.shape),
            shards=(schema.shard_rows, *spec.shape),
            compressors=BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
            attributes={"unit": spec.unit, "description": spec.description},
        )
    codes = np.full(schema.rows, -1, dtype=np.int8)
    for code, split in enumerate(SPLITS):
        if (codes[splits[split]] != -1).any():
            raise RunError(f"the simulation's {split} split shares rows with another")
        codes[splits[split]] = code
    with zarr.config.set(_WRITE_ALL):
        legend = {split: code for code, split in enumerate(SPLITS)}
        zarr.create_array(path / SPLIT_ARRAY, data=codes, chunks=codes.shape, attributes={"codes": legend})
