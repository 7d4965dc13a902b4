"""The keys that say which of the files' arrays becomes which of the store's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import Any, Literal

from hpcml.errors import InputError, unknown
from hpcml.options import Options
from hpcml.stores.importing.contents import Contents, Source
from hpcml.stores.importing.fields import Field
from hpcml.stores.store import SPLIT_ARRAY

DType = Literal["float32", "float64"]


class Request(Options):
    """`NAME=SOURCE`, and the keys under `NAME.`."""

    source: str | list[str] | None = None
    """By default, the array of the same name."""
    unit: str | None = None
    """By default, the array's attribute `unit` or `units`, or what a column's name has in brackets."""
    axes: list[int] | None = None
    """The file's axes in the store's order. The first counts the rows."""
    dtype: DType | None = None
    """By default float32, or float64 where float32 would damage the values. Integers stay integers."""
    description: str | None = None


def split_keys(keys: Mapping[str, Any], own: Sequence[str]) -> tuple[dict[str, Any], dict[str, Request]]:
    """An importer's own keys, and the requests that the others make."""
    grouped: dict[str, dict[str, Any]] = {}
    for key, value in keys.items():
        if key not in own:
            name, _, inner = key.partition(".")
            check_name(name, own)
            grouped.setdefault(name, {})[inner or "source"] = value
    requests = {name: Request.parse(values, f"{name}.") for name, values in grouped.items()}
    return {key: value for key, value in keys.items() if key in own}, requests


def check_name(name: str, taken: Sequence[str] = ()) -> None:
    if (
        not isinstance(name, str)
        or not re.fullmatch(r"(?!__)\w[\w-]*", name)
        or name in (SPLIT_ARRAY, *taken)
    ):
        raise InputError(f"{name!r} cannot name an array: use letters, digits and _, and no key's name")


def select(
    files: Sequence[Contents],
    name: str,
    request: Request,
    row_per_file: bool = False,
    keys: Sequence[str] = (),
) -> list[Field]:
    """The fields whose rows, one after another, make the array. `name` may be a misspelling of `keys`."""
    source: Source = request.source or name
    fields = [field for contents in files for field in contents.find(source)]
    if not fields:
        key = str(unknown("key", name, keys)) if _resembles(name, keys) else ""
        raise InputError(key or f"{name}={source}: there is no such array or column: {files[0]}")
    return [arrange(field, request, row_per_file) for field in fields]


def arrange(field: Field, request: Request, row_per_file: bool) -> Field:
    if request.axes is not None:
        field = field.transposed(request.axes)
    if row_per_file:
        field = field.as_one_row()
    if not field.shape:
        raise InputError(
            f"{field}: is one number, with no rows. If each file is a row, give row_per_file=true"
        )
    if request.unit is None:
        return field
    return replace(field, unit=request.unit, columns=tuple((name, request.unit) for name, _ in field.columns))


def _resembles(name: str, keys: Sequence[str]) -> bool:
    return name not in keys and bool(get_close_matches(name, keys, cutoff=0.75))
