"""Using a trained run."""

from collections.abc import Mapping
from typing import Any

from hpcml.engine import evaluation
from hpcml.engine.ensemble import Ensemble
from hpcml.errors import InputError
from hpcml.files import StrPath
from hpcml.runs.folder import Run
from hpcml.runs.identity import store_of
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
            raise InputError(f"unknown key for evaluate {key!r}: it takes {', '.join(valid)}")
    store = store_of(opened) if data is None else Store(data)
    return evaluation.evaluate(Ensemble(opened, task_keys, store.schema), store, split)[0]
