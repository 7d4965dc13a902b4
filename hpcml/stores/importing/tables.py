"""Text tables whose columns have names, and may hold text beside numbers."""

import csv
import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from hpcml.errors import InputError
from hpcml.stores import text
from hpcml.stores.importing.fields import Blocks, Field

# Also as accountants write negatives, so that those are refused instead of being taken for names.
_NUMBER = re.compile(r"[-+−(]?((\d[\d.,]*|[.,]\d+)([ed][-+−]?\d+)?|inf|infinity)[-)]?", re.IGNORECASE)
_MISSING = re.compile(r"-?nan|n/?a|null|\?|-+|#.*", re.IGNORECASE)
_INTEGER = re.compile(r"[-+]?\d{1,18}")
_NAME_AND_UNIT = re.compile(r"(.+?)\s*[(\[](.+)[)\]]")
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_SAMPLE_LINES = 100


@dataclass(frozen=True)
class Table:
    """The cells as text. A mistake in a column matters only once that column is asked for."""

    path: Path
    header: list[str]
    """Empty if there is none."""
    line_numbers: list[int]
    columns: list[tuple[str, ...]]

    def dtype(self, column: int) -> np.dtype:
        cells = self.columns[column]
        if all(map(_INTEGER.fullmatch, cells)):
            return np.dtype(np.int64)
        sample = cells[:: -(-len(cells) // _SAMPLE_LINES)]
        present = [cell for cell in sample if cell and not _MISSING.fullmatch(cell)]
        return np.dtype(
            str if 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in present) < len(present) else float
        )

    def values(self, column: int, dtype: np.dtype) -> np.ndarray:
        cells = self.columns[column]
        if dtype.kind == "i":
            return np.array(cells, np.int64)
        if dtype.kind == "U":
            values = np.array(cells)
            good = np.array([bool(cell) and not _MISSING.fullmatch(cell) for cell in cells])
        else:
            try:
                values = np.array([float(cell) for cell in cells])
            except ValueError:
                self._check_commas(column)
                values = np.array([_number(cell) for cell in cells])
            good = np.isfinite(values)
        if not good.all():
            cell = cells[row := int(good.argmin())]
            cause = "marks a missing value" if dtype.kind == "U" else "is not a finite number"
            raise InputError(
                f"{self.place(row, column)}: {f'{cell!r:.40} {cause}' if cell else 'the cell is empty'} "
                "(if the line is not data, start it with #)"
            )
        return values

    def place(self, row: int, column: int) -> str:
        name = f" ({self.header[column]})" if self.header and self.header[column] else ""
        return f"{self.path}, line {self.line_numbers[row]}, column {column + 1}{name}"

    def _check_commas(self, column: int) -> None:
        cells = zip(self.line_numbers, self.columns[column], strict=True)
        try:
            text._has_decimal_commas([text._Line(number, [cell]) for number, cell in cells])
        except InputError as error:
            raise InputError(f"{self.path}, {error}") from None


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


def read_columns(path: Path) -> Table:
    text._check_size(path, text.MAX_TEXT_MIB)
    status = path.stat()
    return _parse(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(2)
def _parse(path: Path, version: object) -> Table:
    try:
        content = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not HDF5, Zarr, npz, npy or text in UTF-8") from None
    raw = content.split("\n")
    bare = [text._COMMENT.sub("", line) for line in raw]
    delimiter = _delimiter([line for line in bare if line.strip()][-_SAMPLE_LINES:])
    lines = [text._Line(number, _cells(line, delimiter)) for number, line in enumerate(bare, start=1)]
    lines = [line for line in lines if any(line.cells)]
    first = _first_data_line(path, lines)
    data = lines[first:]
    comments = [
        _cells(line.lstrip("#% "), delimiter) for line in raw[: data[0].number - 1] if line[:1] in "#%"
    ]

    # Spreadsheets pad lines with empty cells, and some programs end each with a delimiter.
    width = max(len(_trimmed(line.cells)) for line in data)
    data = [text._Line(line.number, line.cells[:width]) for line in data]
    try:
        text._check_rectangle(data)
        if not content[-1].isspace():
            text._check_last_number(data)
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    columns = list(zip(*(line.cells for line in data), strict=True))
    if _SUMMARY.fullmatch(columns[0][-1]) and columns[0].count(columns[0][-1]) == 1:
        raise InputError(f"{path}, line {data[-1].number}: {columns[0][-1]!r} is no sample: start it with #")
    header = _header([line.cells for line in lines[:first]], columns) or _header(comments, columns)
    kept = [index for index, cells in enumerate(columns) if any(cells) or (header and header[index])]
    return Table(
        path, header and [header[i] for i in kept], [line.number for line in data], [columns[i] for i in kept]
    )


def _delimiter(lines: list[str]) -> str:
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    return next((mark for mark in "\t;," if 2 * sum(mark in line for line in unquoted) > len(lines)), " ")


def _cells(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: next((end for end in range(len(cells), 0, -1) if cells[end - 1]), 0)]


def _first_data_line(path: Path, lines: list[text._Line]) -> int:
    """The first that has numbers, or marks for missing ones, in half of the columns of numbers."""
    numeric = {
        index for line in lines[-1:] for index, cell in enumerate(line.cells) if _NUMBER.fullmatch(cell)
    } or {index for line in lines for index, cell in enumerate(line.cells) if _NUMBER.fullmatch(cell)}
    below_names = False
    for position, line in enumerate(lines):
        cells = [line.cells[index] for index in numeric if index < len(line.cells)]
        count = sum(bool(_NUMBER.fullmatch(cell) or _MISSING.fullmatch(cell)) for cell in cells)
        is_rule = _is_rule(line.cells, numeric)
        is_gap = below_names and len(cells) == len(numeric) and not any(cells)
        if numeric and ((2 * count >= len(numeric) and not is_rule) or is_gap):
            return position
        below_names = len(cells) == len(numeric) and all(cells)
    raise InputError(f"{path}: holds no numbers")


def _is_rule(cells: list[str], numeric: set[int]) -> bool:
    """A line of dashes, or of units with dashes for pure numbers."""
    marks = {index: cell for index, cell in enumerate(cells) if cell.strip("-=")}
    return marks.keys() <= numeric and not any(
        _NUMBER.fullmatch(cell) or _MISSING.fullmatch(cell) for cell in marks.values()
    )


def _header(lines: list[list[str]], columns: list[tuple[str, ...]]) -> list[str]:
    """The first line with a name for each column, but perhaps the first, which pandas leaves without."""
    filled = [index for index, cells in enumerate(columns) if any(cells)]
    named = filled[1:] if len(filled) > 2 else filled[-1:]
    fitting = [
        cells for cells in lines if len(_trimmed(cells)) == len(columns) and all(cells[i] for i in named)
    ]
    # Above a single column, a title looks just like a name.
    return fitting[0 if len(filled) > 1 else -1][: len(columns)] if fitting else []


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").translate(text._SPELLINGS))
    except ValueError:
        return np.nan
