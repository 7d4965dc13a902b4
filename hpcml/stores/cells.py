"""Finding the header and the cells in a text table, as people really save them."""

import csv
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from hpcml.errors import InputError

# Also as accountants write negatives, so that those are refused instead of being taken for names.
NUMBER = re.compile(r"[-+−(]?((\d[\d.,]*|[.,]\d+)([ed][-+−]?\d+)?|inf|infinity)[-)]?", re.IGNORECASE)
MISSING = re.compile(r"-?nan|n/?a|null|\?|-+|#+|#n/a|#[\w/]+[!?]", re.IGNORECASE)
SAMPLE_LINES = 100
_NUMBER_AT_AN_END = re.compile(r'^[\s"]{0,40}[-+−]?\.?\d|[\s,;"][-+−]?[\d.][\d.eE+-]{0,40}[\s,;"]{0,40}$')
# A spreadsheet's #N/A or #DIV/0! is a bad value, not a comment.
_HASH = r"#(?!N/A|(DIV/0|NUM|REF|VALUE)!|NAME\?)"
_COMMENT_LINE = re.compile(rf'\s*%|[\s"]*{_HASH}')
_QUOTED_OR_HASH = re.compile(rf'"[^"]*"|{_HASH}')
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


class _Line(NamedTuple):
    number: int
    cells: list[str]


def split_table(path: Path, content: str) -> tuple[list[str], list[int], list[tuple[str, ...]]]:
    """The header, which may be empty, the number of each line of data, and the columns of cells."""
    raw = content.split("\n")
    from_the_end = (text for line in reversed(raw) if (text := _uncommented(line, " ")).strip())
    delimiter = _delimiter(list(islice(from_the_end, SAMPLE_LINES)))
    bare = [_uncommented(line, delimiter) for line in raw]
    lines = [_Line(number, _cells(line, delimiter)) for number, line in enumerate(bare, start=1)]
    lines = [line for line in lines if any(line.cells)]
    first = _first_data_line(path, lines)
    data = lines[first:]
    comments = [
        _cells(line.lstrip("#% "), delimiter) for line in raw[: data[0].number - 1] if line[:1] in "#%"
    ]

    # Spreadsheets pad lines with empty cells, and some programs end each with a delimiter.
    width = max(len(_trimmed(line.cells)) for line in data)
    padding = min(len(line.cells) for line in data) - width
    data = [_Line(line.number, line.cells[:width]) for line in data]
    try:
        _check_rectangle(data, bare)
        if data[-1].number == len(raw):
            _check_last_cell(data, is_closed=content[-1].isspace())
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    columns = list(zip(*(line.cells for line in data), strict=True))
    if _SUMMARY.fullmatch(columns[0][-1]) and columns[0].count(columns[0][-1]) == 1:
        raise InputError(f"{path}, line {data[-1].number}: {columns[0][-1]!r} is no sample: start it with #")
    columns += [("",) * len(data)] * padding  # The header may name them.
    header = _header([line.cells for line in lines[:first]], columns) or _header(comments, columns)
    kept = [index for index, cells in enumerate(columns) if any(cells) or (header and header[index])]
    return header and [header[i] for i in kept], [line.number for line in data], [columns[i] for i in kept]


def _uncommented(line: str, delimiter: str) -> str:
    """A # is text in quotes, and among delimited words, as in `type #2` or `C#`, unless it stands alone."""
    if _COMMENT_LINE.match(line):
        return ""
    for match in _QUOTED_OR_HASH.finditer(line) if "#" in line else ():
        if match[0] == "#":
            start = match.start()
            cell = line[:start].rstrip(delimiter + " ").rpartition(delimiter)[2].strip()
            stands_alone = line[start - 1].isspace() and not line[start + 1 : start + 2].strip()
            if delimiter == " " or stands_alone or not cell or NUMBER.fullmatch(cell):
                return line[:start]
    return line


def _delimiter(lines: list[str]) -> str:
    # Titles could outvote the data of a short table.
    lines = [line for line in lines if _NUMBER_AT_AN_END.search(line)] or lines
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]
    return next((mark for mark in "\t;," if 2 * sum(mark in line for line in unquoted) > len(lines)), " ")


def _cells(line: str, delimiter: str) -> list[str]:
    line = " ".join(line.split()) if delimiter == " " else line
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip().removesuffix(",") for cell in cells]


def _trimmed(cells: list[str]) -> list[str]:
    return cells[: next((end for end in range(len(cells), 0, -1) if cells[end - 1]), 0)]


def _first_data_line(path: Path, lines: list[_Line]) -> int:
    """The first that has numbers, or marks for missing ones, in half of the columns of numbers."""
    numeric = {
        index for line in lines[-1:] for index, cell in enumerate(line.cells) if NUMBER.fullmatch(cell)
    } or {index for line in lines for index, cell in enumerate(line.cells) if NUMBER.fullmatch(cell)}
    below_names = False
    for position, line in enumerate(lines):
        cells = [line.cells[index] for index in numeric if index < len(line.cells)]
        count = sum(bool(NUMBER.fullmatch(cell) or MISSING.fullmatch(cell)) for cell in cells)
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
        NUMBER.fullmatch(cell) or MISSING.fullmatch(cell) for cell in marks.values()
    )


def _header(lines: list[list[str]], columns: list[tuple[str, ...]]) -> list[str]:
    """The first line with a name for each column, but perhaps the first, which pandas leaves without."""
    filled = [index for index, cells in enumerate(columns) if any(cells)]
    named = filled[1:] if len(filled) > 2 else filled[-1:]
    fitting = [
        cells + [""] * len(columns)
        for cells in lines
        if filled[-1] < len(_trimmed(cells)) <= len(columns) and all(cells[i] for i in named)
    ]
    # Above a single column, a title looks just like a name.
    return fitting[0 if len(filled) > 1 else -1][: len(columns)] if fitting else []


def _check_rectangle(lines: list[_Line], texts: list[str]) -> None:
    first, width = lines[0], len(lines[0].cells)
    for line in lines:
        if len(line.cells) != width:
            if texts[line.number - 1].count('"') % 2:
                raise InputError(
                    f"line {line.number}: a quote has no partner: "
                    "a cell holds a line break, which must be removed, or the file is cut short"
                )
            raise InputError(
                f"line {line.number}: {len(line.cells)} values, but line {first.number} has {width}: "
                "the table is ragged or cut short"
            )
    if width > 2 and len(lines) > 1 and first.cells == [str(column) for column in range(width)]:
        raise InputError(
            f"line {first.number}: 0, 1, 2, ... may be column numbers: start the line with # if so, "
            "or write 0.0 if it is data"
        )


def _check_last_cell(lines: list[_Line], is_closed: bool) -> None:
    """A file cut inside its last cell still parses, but a fixed format or a longer label gives it away."""
    *others, last = [line.cells[-1] for line in lines] if len(lines) > 1 else lines[0].cells
    if NUMBER.fullmatch(last):
        digits = {len(cell.partition(".")[2]) for cell in others}
        is_fixed = len(others) > 2 and len(digits) == 1
        is_cut = is_fixed and not is_closed and len(last.partition(".")[2]) < digits.pop()
    else:
        labels = set(others)
        is_new_class = last != "" and last not in labels and len(labels) < len(others)
        is_cut = is_new_class and any(label.startswith(last) for label in labels)
    if is_cut:
        raise InputError(
            f"line {lines[-1].number}: the file seems cut short at {last!r:.40}: copy or save it again "
            "(only if that value is whole, end the line with a newline)"
        )
