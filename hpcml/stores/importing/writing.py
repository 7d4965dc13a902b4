"""Two passes over a data set: one to check and identify it, one to write it where nobody looks yet."""

import hashlib
import math
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np

from hpcml.errors import InputError
from hpcml.files import full_disk_named, json_digest
from hpcml.lease import Lease
from hpcml.stores.importing import splits
from hpcml.stores.importing.fields import plain_spelling
from hpcml.stores.importing.importer import Array, Dataset
from hpcml.stores.importing.precision import Precision, integer_dtype
from hpcml.stores.schema import ArraySpec, Schema
from hpcml.stores.store import Store
from hpcml.stores.writer import StoreWriter

SHARD_VALUES = 2**22
MAX_ROW_VALUES = 2**27
MAX_CLASSES = 10_000


class _Survey:
    """What the first pass learns of one array."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.is_text = array.parts[0].is_text
        self.digests: list[str] = []
        self.classes: list[str] = []
        self._dtype = np.result_type(*{part.dtype for part in array.parts})
        self._precision = Precision()

    def add(self, block: np.ndarray) -> None:
        self.digests.append(_digest(block))
        if self.is_text:
            self.classes = sorted({*self.classes, *np.unique(block).tolist()})
            if len(self.classes) > MAX_CLASSES:
                raise InputError(
                    f"{self.array.parts[0]}: has over {MAX_CLASSES} different labels: leave it out"
                )
        elif self._dtype.kind == "f" or self.array.dtype:
            self._precision.add(block)

    def spec(self) -> ArraySpec:
        array, description = self.array, self.array.description
        if self.is_text:
            spellings: dict[str, str] = {}
            for label in self.classes:
                if (other := spellings.setdefault(plain_spelling(label), label)) != label:
                    raise InputError(
                        f"{array.parts[0]}: has the labels {other!a} and {label!a}: "
                        "spell one class one way, or tell two apart more clearly"
                    )
            dtype = "int32"
        elif array.dtype == "float32" and self._precision.overflows:
            raise InputError(f"{array.parts[0]}: {self._precision.damage()}: check its units")
        elif array.dtype or self._dtype.kind != "f":
            dtype = array.dtype or integer_dtype(self._dtype)
        elif damage := self._precision.damage():
            dtype, description = "float64", f"{description} (float64, since {damage})"
        else:
            dtype = "float32"
        return ArraySpec(shape=array.row_shape, unit=array.unit, description=description, dtype=dtype)

    def stored(self, shard: int, block: np.ndarray) -> np.ndarray:
        if _digest(block) != self.digests[shard]:
            raise InputError(f"{self.array.parts[0]}, or a later part, changed while it was being imported")
        return np.searchsorted(self.classes, block) if self.is_text else block


def _digest(block: np.ndarray) -> str:
    digest = hashlib.sha256(block.dtype.str.encode())
    digest.update(np.ascontiguousarray(block).data)
    return digest.hexdigest()


def write(dataset: Dataset, path: Path, force: bool) -> bool:
    """Returns False if the same store is there already. `path` holds a whole store, or is as it was."""
    rows_by_split = splits.assign(
        dataset.splitting, dataset.parts, {key: array.parts for key, array in dataset.labels.items()}
    )
    row_values = sum(math.prod(array.row_shape) for array in dataset.arrays.values())
    if row_values > MAX_ROW_VALUES:
        raise InputError(
            f"{dataset.parts[0]}: a row of {row_values} values is over the limit of {MAX_ROW_VALUES}"
        )
    shard_rows = min(dataset.rows, 2 ** (max(1, SHARD_VALUES // row_values).bit_length() - 1))
    surveys = {name: _Survey(array) for name, array in dataset.arrays.items()}
    for blocks in dataset.shards(shard_rows):
        for name, block in blocks.items():
            surveys[name].add(block)
    schema = _schema(dataset, surveys, rows_by_split, shard_rows)

    workshop = path.with_name(f".{path.name}.importing")
    draft, replaced = workshop / "draft", workshop / "replaced"
    try:
        with Lease(workshop), full_disk_named(path):
            if is_there(path, schema, force):
                return False
            try:
                shutil.rmtree(draft, ignore_errors=True)  # What a killed import left.
                writer = StoreWriter.create(draft, schema, rows_by_split)
                for shard, blocks in enumerate(dataset.shards(shard_rows)):
                    values = {name: surveys[name].stored(shard, block) for name, block in blocks.items()}
                    writer.write_shard(shard, lambda *_, values=values: values)
                writer.finish()
                if path.exists():
                    shutil.rmtree(replaced, ignore_errors=True)
                    path.replace(replaced)
                draft.replace(path)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
            shutil.rmtree(replaced, ignore_errors=True)
    finally:
        with suppress(OSError):  # Another import may be waiting in it.
            workshop.rmdir()
    return True


def existing(path: Path) -> Store | None:
    """The store at `path`, or None if the place is free. Whatever else is there is never replaced."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return None
    try:
        return Store(path)
    except InputError as error:
        raise InputError(f"{error}, and is left as it is: choose another --out") from None


def is_there(path: Path, schema: Schema, force: bool) -> bool:
    store = existing(path)
    if store and store.schema.fingerprint == schema.fingerprint:
        return store.is_whole() and not (force and store.schema != schema)
    if store and not force:
        raise InputError(
            f"{path} already holds other data, splits or units: choose another --out, or give --force"
        )
    return False


def _schema(
    dataset: Dataset, surveys: Mapping[str, _Survey], rows_by_split: Mapping[str, np.ndarray], shard_rows: int
) -> Schema:
    specs = {name: survey.spec() for name, survey in surveys.items()}
    # Descriptions name files, and a file's name is no part of what the data are.
    contents = [
        {name: [surveys[name].digests, spec.shape, spec.dtype, spec.unit] for name, spec in specs.items()},
        {split: _digest(rows) for split, rows in rows_by_split.items()},
    ]
    tables = {
        name: array.parts[0].columns for name, array in dataset.arrays.items() if array.parts[0].columns
    }
    names = {
        "classes": {name: survey.classes for name, survey in surveys.items() if survey.is_text},
        "columns": {name: [title for title, _ in columns] for name, columns in tables.items()},
        "column_units": {name: [unit for _, unit in columns] for name, columns in tables.items()},
    }
    return Schema(
        kind=dataset.kind,
        parameters={"contents": json_digest(contents)},
        attributes={**dataset.attributes, **{key: value for key, value in names.items() if value}},
        rows=dataset.rows,
        shard_rows=shard_rows,
        arrays=specs,
    )
