"""The files that `hpcml predict` writes. Each takes its name only once it is whole."""

import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from hpcml.engine.prediction import Prediction, Table
from hpcml.errors import InputError
from hpcml.files import full_disk_named, read_json
from hpcml.runs.tables import append_csv

IMAGES = (".png", ".pdf", ".svg")
_CHUNK_BYTES = 2**22

Add = Callable[[Prediction, int], None]
"""Takes a block, and the number of observations before it."""


def numbered(table: Table, before: int) -> Table:
    return table | ({"observation": table["observation"] + before} if "observation" in table else {})


def check_outputs(paths: Sequence[Path], inputs: Sequence[Path], formats: Sequence[str], force: bool) -> None:
    suffixes = [*_STREAMS, *IMAGES, *formats]
    for path in paths:
        if path.suffix.lower() not in suffixes:
            raise InputError(f"{path} must end in one of {', '.join(suffixes)}")
        if not path.exists():
            continue
        if any(one.exists() and one.resolve().is_relative_to(path.resolve()) for one in inputs):
            raise InputError(f"{path} is an input: choose another name for the output")
        if path.is_dir() and not _holds_predictions(path):
            raise InputError(f"{path} is a folder that `hpcml predict` did not write: choose another name")
        if not force:
            raise InputError(f"{path} exists: choose another name, or replace it with --force")


def _holds_predictions(folder: Path) -> bool:
    metadata = folder / "zarr.json"
    return metadata.exists() and read_json(metadata).get("attributes", {}).get("holds") == "predictions"


@contextmanager
def writing(paths: Sequence[Path]) -> Iterator[Add]:
    """If anything fails, none of the files is written."""
    drafts = {path: path.with_name(f".{secrets.token_hex(4)}.{path.name}") for path in paths}
    try:
        with ExitStack() as stack:
            adders = []
            for path, draft in drafts.items():
                stack.enter_context(full_disk_named(path))
                path.parent.mkdir(parents=True, exist_ok=True)
                adders.append(stack.enter_context(_STREAMS.get(path.suffix.lower(), _single)(draft)))

            def add(block: Prediction, before: int) -> None:
                for adder in adders:
                    adder(block, before)

            yield add
        for path, draft in drafts.items():
            if path.is_dir():
                shutil.rmtree(path)
            draft.replace(path)
    finally:
        for draft in drafts.values():
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink(missing_ok=True)


@contextmanager
def _csv(path: Path) -> Iterator[Add]:
    with path.open("w", encoding="utf-8", newline="") as file:
        yield lambda block, before: append_csv(file, numbered(block.table(), before), header=not before)


@contextmanager
def _hdf5(path: Path) -> Iterator[Add]:
    import h5py

    with h5py.File(path, "w") as file:
        yield _appender(
            file, lambda name, row, **layout: file.create_dataset(name, maxshape=(None, *row), **layout)
        )


@contextmanager
def _zarr(path: Path) -> Iterator[Add]:
    import zarr

    group = zarr.create_group(path, attributes={"holds": "predictions"})
    yield _appender(group, lambda name, _, **layout: group.create_array(name, **layout))


def _appender(group: Any, create: Callable[..., Any]) -> Add:
    def add(block: Prediction, before: int) -> None:
        if not before:
            group.attrs.update(block.labels())
        for name, values in numbered(block.arrays(), before).items():
            row = values.shape[1:]
            if name not in group:
                chunk_rows = min(len(values), _CHUNK_BYTES // (values.itemsize * int(np.prod(row))))
                create(name, row, shape=(0, *row), dtype=values.dtype, chunks=(max(1, chunk_rows), *row))
            array = group[name]
            end = array.shape[0] + len(values)
            array.resize((end, *row))
            array[end - len(values) : end] = values

    return add


@contextmanager
def _single(path: Path) -> Iterator[Add]:
    """A figure, which shows the first observation, or a task's own format, which holds one."""
    suffix = path.suffix.lower()

    def add(block: Prediction, before: int) -> None:
        if suffix not in IMAGES:
            if before or len(block.mean) > 1:
                raise InputError(f"a {suffix} file holds one observation, and there are more: give one")
            path.write_bytes(block.file(suffix))
        elif not before:
            if (figure := block.figure()) is None:
                raise InputError(f"this run's predictions have no figure to write as {suffix}")
            figure.savefig(path, dpi=150)

    yield add


_STREAMS: dict[str, Callable[[Path], AbstractContextManager[Add]]] = {
    ".csv": _csv,
    ".h5": _hdf5,
    ".hdf5": _hdf5,
    ".zarr": _zarr,
}
