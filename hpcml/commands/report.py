"""Writing the HTML report."""

from collections.abc import Sequence
from pathlib import Path

from hpcml.errors import InputError
from hpcml.files import StrPath, as_paths, write_atomic
from hpcml.reports.page import render
from hpcml.runs.folder import Run
from hpcml.runs.tables import check_new_file


def report(runs: StrPath | Sequence[StrPath], *, out: StrPath | None = None, force: bool = False) -> Path:
    """Scores, figures and provenance on one page, by default report.html in the first run's folder."""
    opened = [Run(run) for run in as_paths(runs)]
    if not opened:
        raise InputError("name at least one run to report on")
    path = opened[0].path / "report.html" if out is None else Path(out)
    check_new_file(path, ".html", force or out is None)
    write_atomic(path, render(opened))
    return path
