"""Predicting from users' files."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hpcml.commands.use import load
from hpcml.engine.prediction import Prediction, Table
from hpcml.errors import InputError
from hpcml.files import StrPath, as_paths
from hpcml.reports.outputs import IMAGES, check_outputs, numbered, writing

_MOST_NOTES = 20


@dataclass(frozen=True)
class Predicted:
    observations: int
    prediction: Prediction
    """For the first block of observations. Only a large input, or several files, may make more."""
    table: Table
    """Of all observations; but of the first block alone if they were written to `out`."""
    summary: dict[str, Table]
    written: list[Path]
    notes: list[str]


def predict(
    run: StrPath,
    files: StrPath | Sequence[StrPath],
    conditions: Mapping[str, Any] | None = None,
    *,
    out: StrPath | Sequence[StrPath] = (),
    force: bool = False,
) -> Predicted:
    """Predict from the files that the run's task reads, block by block. `conditions` describe the files.

    Each of `out` is a table (.csv), arrays (.h5, .zarr), a figure (.png, .pdf, .svg) or in a format of the
    task's. If the task draws a figure and `out` has none, it goes beside the first as NAME.plot.png.
    """
    paths, outputs = as_paths(files), as_paths(out)
    if not paths:
        raise InputError("name at least one file to predict from")
    ensemble = load(run)
    task, parsed = ensemble.task, ensemble.conditions(conditions or {})
    blocks = (ensemble.answer(observed, parsed) for observed in task.read(paths, parsed))
    first = next(blocks)
    has_figure = type(first).figure is not Prediction.figure
    if outputs and has_figure and not any(path.suffix.lower() in IMAGES for path in outputs):
        outputs.append(outputs[0].with_suffix(".plot.png"))
    check_outputs(outputs, paths, first.formats, force)

    tables: list[Table] = []
    observations, summaries, notes = 0, [], dict.fromkeys(ensemble.notes)
    with writing(outputs) as add:
        for block in chain([first], blocks):
            add(block, observations)
            if not (outputs and tables):
                tables.append(numbered(block.table(), observations))
            summaries.append({title: numbered(one, observations) for title, one in block.summary().items()})
            if len(notes) < _MOST_NOTES:
                notes |= dict.fromkeys(block.notes)
            observations += len(block.mean)
    titles = dict.fromkeys(chain.from_iterable(summaries))
    summary = {title: _joined([one[title] for one in summaries if title in one]) for title in titles}
    return Predicted(observations, first, _joined(tables), summary, outputs, list(notes))


def _joined(tables: Sequence[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
