"""A text table's columns as fields to import."""

import re
from pathlib import Path

from hpcml.stores.importing.fields import Blocks, Field
from hpcml.stores.text import read_columns

_NAME_AND_UNIT = re.compile(r"(.+?)(?:\s+\(|\s*\[)(.+)[)\]]")
"""Such as `mass (kg)` or `mass[kg]`, but not `log(mass)`."""


def column_fields(path: Path) -> list[Field]:
    """Named by the header, less any unit in brackets, or else by number from 1."""
    table = read_columns(path)

    def field(column: int) -> Field:
        title, dtype = table.header[column] if table.header else "", table.dtype(column)
        name, unit = match.groups() if (match := _NAME_AND_UNIT.fullmatch(title)) else (title, "")

        def read(_: int) -> Blocks:
            yield read_columns(path).values(column, dtype)

        shape = (len(table.line_numbers),)
        named = ((name, unit),) if name else ()
        return Field(path, name or f"column {column + 1}", shape, dtype, read, unit, named)

    return [field(column) for column in range(len(table.columns))]
