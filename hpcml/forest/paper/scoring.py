"""Scoring any run as a user would: flux in, kelvin out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hpcml.engine.data import Examples, Source
from hpcml.engine.ensemble import Ensemble
from hpcml.engine.task import Batch
from hpcml.forest.options import TemperatureOptions
from hpcml.forest.paper.cells import Cell
from hpcml.forest.task import ScoringTask
from hpcml.stores.store import Store

_BLOCK_ROWS = 500
_INTERVALS = ("interval_68", "interval_95")


@dataclass(frozen=True)
class Score:
    sightlines: int
    measures: dict[str, float]
    """Those of `hpcml evaluate`, and how often the truth lies in each interval that the network gives."""
    example: tuple[np.ndarray, np.ndarray]
    """The true and predicted temperature of the first sightline."""


class HeldOutGas:
    """A store's test sightlines, read once for all cells."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.rows = ScoringTask(TemperatureOptions.parse({}), store.schema).rows("test", store.rows("test"))
        names = "tau_real", "velocity", "temperature", "density"
        self.fields = {name: store.read(name, self.rows) for name in names}

    def task(self, cell: Cell, **keys: Any) -> ScoringTask:
        return ScoringTask(TemperatureOptions.parse(cell.task_keys | keys), self.store.schema)

    def observe(self, task: ScoringTask, rows: slice = slice(None)) -> Batch:
        """With all rows, the very patches and noise that `hpcml evaluate` has."""
        source = Source(task, self.store, "test", self.rows[rows], torch.device("cpu"))
        values = {name: self.fields[name][rows] for name in task.arrays}
        examples = Examples(task, "test", source.examples(source.rows, values))
        return examples.fixed_batch(torch.arange(len(examples)))


def predict(network: Ensemble, task: ScoringTask, flux: Tensor) -> dict[str, Tensor]:
    """The `mean` temperature, and any intervals. A network is told what an observer knows, if it asks."""
    known = {"pixel_kms": task.pixel_kms, "snr": task.options.snr, "periodic": True}
    known["redshift"] = task.schema.attributes["redshift"]
    asked = {name: known[name] for name in known.keys() & network.task.conditions_type.model_fields}
    parts: dict[str, list[Tensor]] = {}
    for block in flux.split(_BLOCK_ROWS):
        prediction = network.predict(block.numpy(), **asked)
        for name in ("mean", *_INTERVALS):
            if hasattr(prediction, name):
                parts.setdefault(name, []).append(torch.as_tensor(getattr(prediction, name)).float())
    return {name: torch.cat(blocks) for name, blocks in parts.items()}


def score(network: Ensemble, task: ScoringTask, batch: Batch) -> Score:
    truth, unheated = batch["y"], predict(network, task, batch["unheated"])["mean"]
    answer = predict(network, task, batch["x"])
    measures = task.metrics(torch.stack([answer["mean"], unheated], dim=1), batch)
    for name in answer.keys() & _INTERVALS:
        lower, upper = answer[name].unbind(1)
        measures[name] = int(((lower <= truth) & (truth <= upper)).sum()) / truth.numel()
    return Score(len(truth), measures, (truth[0].numpy().copy(), answer["mean"][0].numpy().copy()))
