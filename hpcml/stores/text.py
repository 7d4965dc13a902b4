"""Users' own numeric files: text tables as people save them, and NumPy's .npy."""

import csv
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hpcml.errors import InputError

MAX_TEXT_MIB = 128
MAX_NPY_MIB = 2048

_STARTS_AS_NUMBER = re.compile(r"[-+−]?(\.?\d|(nan|inf|infinity)$)", re.IGNORECASE)
_GROUPED_THOUSANDS = re.compile(r"[-+−]?[1-9]\d{0,2}(,\d{3})+")
# A spreadsheet's #N/A or #DIV/0! is a bad value, not a comment.
_COMMENT = re.compile(r"^\s*%.*|#(?!N/A|(DIV/0|NUM|REF|VALUE)!|NAME\?).*")
# Fortran writes exponents with a D, and word processors write a typographic minus.
_SPELLINGS = str.maketrans("dD−", "eE-")


class _Line(NamedTuple):
    number: int
    cells: list[str]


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
    """The finite numbers in a UTF-8 text table, as float64 of shape (rows, columns).

    Cells are separated by semicolons, tabs, commas or spaces. Blank lines, `#` and `%` comments, and titles
    or column names above the numbers are skipped. Whatever else is not a number is an InputError.
    """
    try:
        _check_size(path, MAX_TEXT_MIB)
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text: save it as plain text in UTF-8") from None

    lines = _data_lines(text)
    if not lines:
        raise InputError(f"{path}: holds no numbers")
    try:
        decimal_comma = _has_decimal_commas(lines)
        rows = [_numbers(line, decimal_comma) for line in lines]
        _check_rectangle(lines)
        if not text[-1].isspace():
            _check_last_number(lines)
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    return np.stack(rows)


def _check_size(path: Path, limit_mib: int) -> None:
    size_mib = path.stat().st_size / 2**20
    if size_mib > limit_mib:
        raise InputError(f"{path}: {size_mib:.0f} MiB is over the limit of {limit_mib} MiB: split the file")


def _data_lines(text: str) -> list[_Line]:
    lines: list[_Line] = []
    for number, line in enumerate(text.split("\n"), start=1):
        cells = _split(line)
        # A line that is half numbers is data with a mistake in it, and must not be dropped as a title.
        if cells and (lines or 2 * sum(bool(_STARTS_AS_NUMBER.match(cell)) for cell in cells) >= len(cells)):
            lines.append(_Line(number, cells))
    return lines


def _split(line: str) -> list[str]:
    line = _COMMENT.sub("", line)
    if ";" in line or ("," in line and "\t" not in line):
        fields = next(csv.reader([line], delimiter=";" if ";" in line else ",", skipinitialspace=True))
    else:
        fields = [field.rstrip(",") for field in line.split()]
    cells = [field.strip().strip('"') for field in fields]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _has_decimal_commas(lines: list[_Line]) -> bool:
    """Whether a comma inside a cell is the decimal mark. In 1,234 alone it might mark thousands."""
    with_comma = [(line.number, cell) for line in lines for cell in line.cells if "," in cell]
    if not with_comma:
        return False
    has_points = any("." in cell for line in lines for cell in line.cells)
    if has_points or all(_GROUPED_THOUSANDS.fullmatch(cell) for _, cell in with_comma):
        number, cell = with_comma[0]
        raise InputError(
            f"line {number}: the comma in {cell!r:.40} is ambiguous: use points, and no thousands marks"
        )
    return True


def _numbers(line: _Line, decimal_comma: bool) -> np.ndarray:
    row = np.empty(len(line.cells))
    for column, cell in enumerate(line.cells):
        try:
            row[column] = float((cell.replace(",", ".") if decimal_comma else cell).translate(_SPELLINGS))
        except ValueError:
            row[column] = np.nan
    if not np.isfinite(row).all():
        column = int(np.isfinite(row).argmin())
        cell = line.cells[column]
        cause = f"{cell!r:.40} is not a finite number" if cell else "the cell is empty"
        raise InputError(
            f"line {line.number}, column {column + 1}: {cause} (if it is not data, start the line with #)"
        )
    return row


def _check_rectangle(lines: list[_Line]) -> None:
    first, width = lines[0], len(lines[0].cells)
    for line in lines:
        if len(line.cells) != width:
            raise InputError(
                f"line {line.number}: {len(line.cells)} values, but line {first.number} has {width}: "
                "the table is ragged or cut short"
            )
    if width > 2 and len(lines) > 1 and first.cells == [str(column) for column in range(width)]:
        raise InputError(
            f"line {first.number}: 0, 1, 2, ... may be column numbers: start the line with # if so, "
            "or write 0.0 if it is data"
        )


def _check_last_number(lines: list[_Line]) -> None:
    """A file cut inside its last number still parses, but a fixed format gives it away."""
    *others, last = [line.cells[-1] for line in lines] if len(lines) > 1 else lines[0].cells
    digits = {len(cell.partition(".")[2]) for cell in others}
    if len(others) > 2 and len(digits) == 1 and len(last.partition(".")[2]) < digits.pop():
        raise InputError(
            f"line {lines[-1].number}: the file seems cut short at {last!r}: "
            "if it is whole, end it with a newline"
        )
