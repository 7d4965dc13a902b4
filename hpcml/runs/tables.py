"""Tables, for people and for spreadsheets."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from hpcml.errors import InputError
from hpcml.files import write_atomic

if TYPE_CHECKING:
    import numpy as np

    from hpcml.runs.records import Trial

Columns = Mapping[str, "Sequence[Any] | np.ndarray"]
_FORMULA_STARTS = tuple("=+-@\t\r")
"""A spreadsheet would run text that starts with one of these."""


def check_new_file(path: Path, suffix: str, force: bool) -> None:
    if path.suffix.lower() != suffix:
        raise InputError(f"{path} must end in {suffix}")
    if path.exists() and not force:
        raise InputError(f"{path} exists: choose another name, or replace it with --force")


def cell_text(value: Any) -> str:
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    return "-" if math.isnan(value) else f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.4g}"


def _csv_cell(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return ""
    return f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS) else value


def _csv_column(values: Any) -> list[Any]:
    if isinstance(values, Sequence) or values.dtype.kind not in "fiu":
        return list(map(_csv_cell, values))
    text = values.astype(str)  # Of a float32, only the digits that it has.
    text[text == "nan"] = ""
    return text.tolist()


def append_csv(file: TextIO, columns: Columns, header: bool) -> None:
    writer = csv.writer(file, lineterminator="\n")
    if header:
        writer.writerow(map(_csv_cell, columns))
    writer.writerows(zip(*map(_csv_column, columns.values()), strict=True))


def write_csv(path: Path, columns: Columns) -> None:
    text = io.StringIO()
    append_csv(text, columns, header=True)
    write_atomic(path, text.getvalue())


def trial_columns(trials: Sequence["Trial"]) -> Columns:
    columns: dict[str, Sequence[Any]] = {"trial": [trial.number for trial in trials]}
    columns |= {
        name: [getattr(trial, name) for trial in trials] for name in ("state", "epoch", "score", "seeds")
    }
    columns |= {key: [trial.values[key] for trial in trials] for key in (trials[0].values if trials else ())}
    return columns | {"error": [trial.error for trial in trials]}
