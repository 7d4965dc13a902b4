"""Users' own numeric files: text tables as people save them, and NumPy's .npy."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from hpcml.errors import InputError
from hpcml.stores.cells import MISSING, NUMBER, SAMPLE_LINES, split_table

MAX_TEXT_MIB = 128
MAX_NPY_MIB = 2048

_INTEGER = re.compile(r"[-+]?\d{1,18}")
_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}((,\d{3})+|(\.\d{3})+)")
_DECIMAL_COMMA = re.compile(r"[-+−]?[\d.]*,\d+([ed][-+−]?\d+)?", re.IGNORECASE)
_FORMATTED = re.compile(r"[-+−]?[$€£]?\d[\d.,]*([\s'’]\d[\d.,]*)*([%$€£]|\s[^\d\s]+)?")
"""A number that may have a unit, or spaces between its thousands: `3.5 cm`, `12%`, `57 689`."""
# Fortran writes exponents with a D, and word processors write a typographic minus.
_SPELLINGS = str.maketrans("dD−", "eE-")


@dataclass(frozen=True)
class Table:
    """The cells as text. A mistake in a column matters only once that column is asked for."""

    path: Path
    header: list[str]
    """Empty if there is none."""
    line_numbers: list[int]
    columns: list[tuple[str, ...]]
    unfinished_line: int
    """The number of the line that follows the last newline."""

    def dtype(self, column: int) -> np.dtype:
        cells = self.columns[column]
        if all(map(_INTEGER.fullmatch, cells)):
            return np.dtype(np.int64)
        sample = cells[:: -(-len(cells) // SAMPLE_LINES)]
        present = [cell for cell in sample if cell and not MISSING.fullmatch(cell)]
        # `10 mg` may well be a class, but not if the values hardly repeat.
        forms = (NUMBER, _FORMATTED) if 2 * len(set(present)) > len(present) else (NUMBER,)
        numbers = sum(any(form.fullmatch(cell) for form in forms) for cell in present)
        return np.dtype(str if 2 * numbers < len(present) else float)

    def values(self, column: int, dtype: np.dtype) -> np.ndarray:
        cells = self.columns[column]
        if dtype.kind == "i":
            return np.array(cells, np.int64)
        if dtype.kind == "U":
            values = np.array(cells)
            good = np.array([bool(cell) and not MISSING.fullmatch(cell) for cell in cells])
        else:
            self._check_points(column)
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
                f"({self._advice(row, column)})"
            )
        return values

    def place(self, row: int, column: int) -> str:
        name = f" ({self.header[column]})" if self.header and self.header[column] else ""
        return f"{self.path}, line {self.line_numbers[row]}, column {column + 1}{name}"

    def _advice(self, row: int, column: int) -> str:
        cell = self.columns[column][row]
        if _FORMATTED.fullmatch(cell) and not NUMBER.fullmatch(cell):
            return "write the number alone, with no spaces, and any unit in the header"
        if self.line_numbers[row] == self.unfinished_line and column == len(self.columns) - 1:
            return "the file ends there, and may be cut short: if so, copy or save it again"
        return "if the line is not data, start it with #"

    @cached_property
    def _has_decimal_commas(self) -> bool:
        """Whether any number has a comma that cannot mark thousands."""
        cells = (cell for column in self.columns for cell in column if "," in cell)
        return any(_DECIMAL_COMMA.fullmatch(cell) and not _THOUSANDS.fullmatch(cell) for cell in cells)

    def _check_commas(self, column: int) -> None:
        """A comma inside a cell is the decimal mark, unless there are points too or it may mark thousands."""
        cells = self.columns[column]
        rows = [row for row, cell in enumerate(cells) if "," in cell]
        if rows and (not self._has_decimal_commas or any("." in cell for cell in cells)):
            raise self._ambiguous("comma", rows[0], column)

    def _check_points(self, column: int) -> None:
        """Beside decimal commas, 57.689 may be 57689."""
        cells = self.columns[column]
        if all(_THOUSANDS.fullmatch(cell) for cell in cells if "." in cell):
            row = next((row for row, cell in enumerate(cells) if "." in cell), None)
            if row is not None and self._has_decimal_commas:
                raise self._ambiguous("point", row, column)

    def _ambiguous(self, mark: str, row: int, column: int) -> InputError:
        return InputError(
            f"{self.path}, line {self.line_numbers[row]}: the {mark} in {self.columns[column][row]!r:.40} is "
            "ambiguous: use decimal points in the whole table, and no thousands marks"
        )


def read_array(path: Path) -> np.ndarray:
    """The finite numbers in a .npy file, in its own shape, or else in a text table. Float64."""
    if path.suffix.lower() != ".npy":
        return read_table(path)
    return finite_copy(path, map_npy(path, MAX_NPY_MIB))


def map_npy(path: Path, limit_mib: float = np.inf) -> np.ndarray:
    """Mapping the file checks the header against its length before any memory is taken."""
    try:
        _check_size(path, limit_mib)
        stored = np.lib.format.open_memmap(path, mode="r")
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path}: not a whole .npy array of numbers ({error})") from None
    if stored.dtype.kind not in "fiu":
        raise InputError(f"{path}: holds {stored.dtype}, not real numbers")
    if stored.size == 0:
        raise InputError(f"{path}: holds no numbers")
    return stored


def finite_copy(path: Path, rows: np.ndarray, first: int = 0) -> np.ndarray:
    """As float64. The rows are those of the file from `first` on."""
    array = np.array(rows, dtype=np.float64, order="C", ndmin=1)
    if not (finite := np.isfinite(array)).all():
        row, *rest = index = tuple(np.argwhere(~finite)[0].tolist())
        raise InputError(
            f"{path}: the value at {[first + row, *rest]} is {array[index]}, not a finite number"
        )
    return array


def read_table(path: Path) -> np.ndarray:
    """The finite numbers in a text table, as float64 of shape (rows, columns)."""
    table = read_columns(path)
    return np.stack([table.values(column, np.dtype(float)) for column in range(len(table.columns))], axis=1)


def read_columns(path: Path) -> Table:
    """UTF-8, with tabs, semicolons, commas or spaces. Blank lines, comments and titles are skipped."""
    try:
        _check_size(path, MAX_TEXT_MIB)
        status = path.stat()
        return _parse(path, (status.st_ino, status.st_size, status.st_mtime_ns))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


@lru_cache(2)
def _parse(path: Path, version: object) -> Table:
    try:
        content = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line}: not UTF-8 text, nor another format that is read here"
        ) from None
    return Table(path, *split_table(path, content), unfinished_line=content.count("\n") + 1)


def _check_size(path: Path, limit_mib: float) -> None:
    size_mib = path.stat().st_size / 2**20
    if size_mib > limit_mib:
        raise InputError(f"{path}: {size_mib:.0f} MiB is over the limit of {limit_mib} MiB: split the file")


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").translate(_SPELLINGS))
    except ValueError:
        return np.nan
