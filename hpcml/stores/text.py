"""Users' own numeric files: text tables as people save them, and NumPy's .npy."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from hpcml.errors import InputError
from hpcml.stores.cells import MISSING, NUMBER, SAMPLE_LINES, split_table

MAX_TEXT_MIB = 128
MAX_NPY_MIB = 2048

_INTEGER = re.compile(r"[-+]?\d{1,18}")
_GROUPED_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+")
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

    def dtype(self, column: int) -> np.dtype:
        cells = self.columns[column]
        if all(map(_INTEGER.fullmatch, cells)):
            return np.dtype(np.int64)
        sample = cells[:: -(-len(cells) // SAMPLE_LINES)]
        present = [cell for cell in sample if cell and not MISSING.fullmatch(cell)]
        return np.dtype(
            str if 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in present) < len(present) else float
        )

    def values(self, column: int, dtype: np.dtype) -> np.ndarray:
        cells = self.columns[column]
        if dtype.kind == "i":
            return np.array(cells, np.int64)
        if dtype.kind == "U":
            values = np.array(cells)
            good = np.array([bool(cell) and not MISSING.fullmatch(cell) for cell in cells])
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
        """A comma inside a cell is the decimal mark, unless there are points too or it may mark thousands."""
        cells = self.columns[column]
        rows = [row for row, cell in enumerate(cells) if "," in cell]
        in_any_column = (
            cell for one in self.columns for cell in one if "," in cell and NUMBER.fullmatch(cell)
        )
        grouped = all(map(_GROUPED_THOUSANDS.fullmatch, in_any_column))
        if rows and (grouped or any("." in cell for cell in cells)):
            raise InputError(
                f"{self.path}, line {self.line_numbers[rows[0]]}: the comma in {cells[rows[0]]!r:.40} is "
                "ambiguous: use points, and no thousands marks"
            )


def read_array(path: Path) -> np.ndarray:
    """The finite numbers in a .npy file, in its own shape, or else in a text table. Float64."""
    if path.suffix.lower() != ".npy":
        return read_table(path)
    try:
        _check_size(path, MAX_NPY_MIB)
        # Mapping the file checks the header against its length before any memory is taken.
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
    array = np.array(stored, dtype=np.float64, order="C")
    if not np.isfinite(array).all():
        index = tuple(np.argwhere(~np.isfinite(array))[0].tolist())
        raise InputError(f"{path}: the value at {list(index)} is {array[index]}, not a finite number")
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
    return Table(path, *split_table(path, content))


def _check_size(path: Path, limit_mib: int) -> None:
    size_mib = path.stat().st_size / 2**20
    if size_mib > limit_mib:
        raise InputError(f"{path}: {size_mib:.0f} MiB is over the limit of {limit_mib} MiB: split the file")


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").translate(_SPELLINGS))
    except ValueError:
        return np.nan
