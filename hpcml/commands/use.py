"""Using a trained run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcml.engine import evaluation
from hpcml.engine.ensemble import Ensemble, Prediction
from hpcml.errors import InputError, unknown
from hpcml.files import StrPath, as_paths
from hpcml.runs.folder import Run
from hpcml.runs.identity import store_of
from hpcml.runs.tables import check_new_file, write_csv
from hpcml.stores.store import Store


def load(run: StrPath) -> Ensemble:
    """A run's model or ensemble, which predicts from NumPy arrays. It runs the code in RUN/code, if any."""
    return Ensemble(Run(run))


def evaluate(run: StrPath, overrides: Mapping[str, Any] | None = None) -> evaluation.Evaluation:
    """Score on the test split. `overrides` may name other `data`, another `split`, and `task.` keys."""
    opened, task_keys = Run(run), dict(overrides or {})
    data, split = task_keys.pop("data", None), task_keys.pop("split", "test")
    for key in task_keys:
        if not key.startswith("task.") or key == "task.class":
            valid = ["data", "split", *(f"task.{name}" for name in opened.recipe.task if name != "class")]
            raise unknown("key for evaluate", key, valid)
    store = store_of(opened) if data is None else Store(data)
    return evaluation.evaluate(Ensemble(opened, task_keys, store.schema), store, split)[0]


@dataclass(frozen=True)
class Predicted:
    prediction: Prediction
    table: dict[str, Sequence[Any]]
    """The same as columns, with what the task knows of each output."""
    notes: list[str]


def predict(
    run: StrPath,
    files: StrPath | Sequence[StrPath],
    conditions: Mapping[str, Any] | None = None,
    *,
    out: StrPath | None = None,
    force: bool = False,
) -> Predicted:
    """Predict from the files that the run's task reads, and write the table to `out` as CSV.

    `conditions`, such as `noise`, are task keys that describe the files, and must be those of the training.
    """
    if out is not None:
        check_new_file(Path(out), ".csv", force)
    paths = as_paths(files)
    if not paths:
        raise InputError("name at least one file to predict from")
    if folders := [path for path in paths if path.is_dir()]:
        raise InputError(f"{folders[0]} is a folder: name the files in it")
    ensemble = load(run)
    for key, value in (conditions or {}).items():
        name, trained = key.removeprefix("task."), ensemble.recipe.task
        if name not in trained:
            raise unknown("key for predict", key, trained)
        if value != trained[name]:
            raise InputError(f"{key}={value}: this run was trained with {name}={trained[name]}")
    prediction = ensemble.predict(ensemble.task.read(paths))
    table = ensemble.task.table(prediction.mean, prediction.spread, paths)
    if out is not None:
        write_csv(Path(out), table)
    return Predicted(prediction, table, ensemble.notes)
