"""The format `arrays`: any arrays or columns, under the names that the user gives them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hpcml.errors import InputError
from hpcml.stores.importing.contents import Contents
from hpcml.stores.importing.fields import Field
from hpcml.stores.importing.importer import Array, Dataset, Importer
from hpcml.stores.importing.selection import Request, arrange, select, split_keys
from hpcml.stores.importing.splits import SplitOptions
from hpcml.stores.store import SPLIT_ARRAY


class ArrayOptions(SplitOptions):
    row_per_file: bool = False
    """Each file is one row, so its arrays have no axis for rows."""
    sparse: bool = False
    """Read HDF5 and Zarr chunks that were never written as the fill value, instead of refusing them."""


class ArrayImporter(Importer):
    options_type = ArrayOptions

    def read(self, files: Sequence[Path], keys: Mapping[str, Any]) -> Dataset:
        own, requests = split_keys(keys, ArrayOptions.key_names())
        options = ArrayOptions.parse(own)
        contents = [Contents.of(file, options.sparse) for file in files]
        if options.split is None and any(f.name == SPLIT_ARRAY for one in contents for f in one.fields):
            options = options.model_copy(update={"split": SPLIT_ARRAY})

        found: dict[str, list[Field]] = {}
        if not any(request.source for request in requests.values()):
            for name, fields in _everything(contents, options).items():
                found[name] = [
                    arrange(f, requests.get(name, Request()), options.row_per_file) for f in fields
                ]
        for name, request in requests.items():
            if name not in found:
                found[name] = select(
                    contents, name, request, options.row_per_file, ["format", *options.key_names()]
                )
        if not found:
            raise InputError(f"there is nothing to import: {contents[0]}")
        arrays = {name: _array(name, fields, requests.get(name, Request())) for name, fields in found.items()}
        return dataset_of("imported", arrays, contents, options)


def dataset_of(
    kind: str, arrays: Mapping[str, Array], contents: Sequence[Contents], options: ArrayOptions
) -> Dataset:
    """Adds the arrays that the keys `split` and `group` name, and sees that no file is passed over."""
    labels = {
        key: Array(select(contents, key, Request(source=source), options.row_per_file))
        for key, source in options.label_sources().items()
    }
    sources = [{part.file for part in array.parts} for array in (*arrays.values(), *labels.values())]
    used = set().union(*sources)
    for one in contents:
        if one.file not in used:
            raise InputError(f"none of the arrays that are named is in one of the files: {one}")
    for name, files in zip((*arrays, *labels), sources, strict=True):
        # Rows that pair up within files must not slip past a file that lacks one array.
        if files & sources[0] and files != sources[0]:
            odd = next(one for one in contents if one.file in files ^ sources[0])
            raise InputError(f"{name} and {next(iter(arrays))} share some files but not all: {odd}")
    return Dataset(kind, arrays, options, labels=labels)


def _array(name: str, parts: list[Field], request: Request) -> Array:
    first = parts[0]
    for part in parts:
        if part.unit != first.unit:
            raise InputError(
                f"{part} is in {part.unit!r} and {first} in {first.unit!r}: if alike, give {name}.unit"
            )
        if part.columns != first.columns:
            raise InputError(f"{part.file} has the columns {part.columns}, but {first.file} {first.columns}")
    origin = f"{first.name} in {first.file.name}" if first.name else first.file.name
    more = f" and {len(parts) - 1} more" if len(parts) > 1 else ""
    return Array(parts, first.unit, request.description or origin + more, request.dtype)


def _everything(contents: Sequence[Contents], options: ArrayOptions) -> dict[str, list[Field]]:
    """Each array with rows, under its own name or else its file's."""
    found: dict[str, list[Field]] = defaultdict(list)
    for one in contents:
        if one.is_table and not any(field.columns for field in one.fields):
            found[_as_name(one.file.stem)] += one.find(one.file.name)
            continue
        endings = Counter(field.name.rpartition("/")[2] for field in one.fields)
        for field in one.fields:
            if (field.shape or options.row_per_file) and field.name not in (SPLIT_ARRAY, options.split):
                ending = field.name.rpartition("/")[2]
                name = (ending if endings[ending] == 1 else field.name) or one.file.stem
                found[_as_name(name)].append(field.checked())
    return found


def _as_name(text: str) -> str:
    name = re.sub(r"\W+", "_", text).strip("_") or "array"
    return f"{name}_" if name == SPLIT_ARRAY else name
