"""Making a store from users' own files."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hpcml import plugins
from hpcml.commands.launching import Outcome
from hpcml.errors import InputError
from hpcml.files import StrPath, as_paths
from hpcml.options import flatten
from hpcml.stores.importing import writing

DEFAULT_FORMAT = "arrays"


def import_files(
    files: StrPath | Iterable[StrPath],
    options: Mapping[str, Any] | None = None,
    *,
    out: StrPath,
    force: bool = False,
) -> Outcome:
    """Write one store from the files, in their order. Another store at `out` is replaced only by `force`."""
    paths, store, keys = as_paths(files), Path(out).expanduser().resolve(), flatten(options or {})
    _check_paths(paths, store)
    writing.existing(store)
    name = str(keys.pop("format", None) or _recognise(paths))
    dataset = plugins.load("importer", name)().read(paths, keys)
    return Outcome(store, "finished" if writing.write(dataset, store, force) else "skipped")


def _check_paths(paths: list[Path], store: Path) -> None:
    if not paths:
        raise InputError("name at least one file to import")
    seen = set()
    for path in paths:
        if not path.exists():
            raise InputError(f"there is no file {str(path)!r}")
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice, which would put the same rows in different splits")
        if path.resolve().is_relative_to(store):
            raise InputError(f"{path} would be lost under the new store: choose another --out")
        seen.add(path.resolve())


def _recognise(paths: list[Path]) -> str:
    importers = {name: plugins.load("importer", name) for name in plugins.registered("importer")}
    formats = {
        name: path
        for path in paths
        for name in [name for name, one in importers.items() if one.recognises(path)] or [DEFAULT_FORMAT]
    }
    if len(formats) > 1:
        found = " and ".join(f"{path} is {name}" for name, path in formats.items())
        raise InputError(f"{found}: import them apart, or give format=")
    return next(iter(formats))
