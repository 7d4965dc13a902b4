"""Tables as CSV files."""

import csv
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hpcml.errors import InputError
from hpcml.files import write_atomic
from hpcml.runs.records import Trial

Columns = Mapping[str, Sequence[Any]]


def check_new_file(path: Path, suffix: str, force: bool) -> None:
    if path.suffix.lower() != suffix:
        raise InputError(f"{path} must end in {suffix}")
    if path.exists() and not force:
        raise InputError(f"{path} exists: choose another name, or replace it with --force")


def _cell(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return ""
    # A spreadsheet would run text that starts like a formula.
    return (
        f"'{value}" if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r")) else value
    )


def write_csv(path: Path, columns: Columns) -> None:
    text = io.StringIO()
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    write_atomic(path, text.getvalue())


def trial_columns(trials: Sequence[Trial]) -> Columns:
    columns: dict[str, Sequence[Any]] = {"trial": [trial.number for trial in trials]}
    columns |= {
        name: [getattr(trial, name) for trial in trials] for name in ("state", "epoch", "score", "seeds")
    }
    columns |= {key: [trial.values[key] for trial in trials] for key in (trials[0].values if trials else ())}
    return columns | {"error": [trial.error for trial in trials]}
