"""The posterior of one array of any store, given another."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.metrics import regression_metrics
from hpcml.engine.prediction import Committee
from hpcml.engine.task import Batch
from hpcml.errors import InputError
from hpcml.stores.importing.fields import regroup
from hpcml.stores.importing.observations import FileConditions, read_observations
from hpcml.stores.schema import Schema
from hpcml.tasks.adapter import network_facts
from hpcml.tasks.networks import MLP
from hpcml.tasks.pairs import Pair, PairOptions
from hpcml.tasks.posterior.base import DRAWS_IN_A_BLOCK, PosteriorConditions, PosteriorOptions, PosteriorTask
from hpcml.tasks.posterior.model import Bounds
from hpcml.tasks.posterior.result import Posterior
from hpcml.tasks.scaling import Scale

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PARAMETERS = 64


class StorePosteriorOptions(PosteriorOptions, PairOptions):
    bounds: list[tuple[float, float] | None] | None = None
    """The prior's limits on each parameter, such as [[0, 1], null]. No draw falls outside them."""


class StorePosteriorConditions(PosteriorConditions, FileConditions):
    pass


class StorePosteriorTask(PosteriorTask[StorePosteriorOptions]):
    options_type = StorePosteriorOptions
    conditions_type = StorePosteriorConditions
    networks: ClassVar[Mapping[str, Callable[..., nn.Module]]] = {"mlp": MLP, "none": lambda: nn.Identity()}

    def __init__(self, options: StorePosteriorOptions, schema: Schema) -> None:
        super().__init__(options, schema)
        self.pair = pair = Pair(options, schema)
        self.arrays, count = (options.x, options.y), math.prod(pair.y.shape)
        if np.dtype(pair.y.dtype).kind != "f":
            raise InputError(f"task.y={options.y} holds labels, and a posterior is over real numbers")
        if count > MOST_PARAMETERS:
            raise InputError(
                f"task.y={options.y} has {count} values a row, and a posterior takes {MOST_PARAMETERS}: "
                "task.y names the parameters, and task.x the data"
            )
        if len(self.bounds) != count or any(one and one[0] >= one[1] for one in self.bounds):
            raise InputError(f"task.bounds needs a rising pair, or null, for each of {', '.join(self.names)}")
        if np.dtype(pair.y.dtype) == np.float64:
            self.dtype = torch.float64

    @property
    def names(self) -> Sequence[str]:
        return self.pair.y_names

    @property
    def axis_labels(self) -> Sequence[str]:
        pairs = zip(self.names, self.pair.y_units, strict=True)
        return [f"{name} [{unit}]" if unit else name for name, unit in pairs]

    @property
    def bounds(self) -> Bounds:
        return self.options.bounds or [None] * len(self.names)

    def examples(self, rows: Batch, draws: Draws) -> Batch:
        x = rows[self.options.x]
        parameters = rows[self.options.y].reshape(len(x), -1).to(self.dtype)
        self.check_bounds(parameters)
        return {"x": x, "y": parameters}

    def build_model(self, network: Callable[..., nn.Module]) -> nn.Module:
        shape = self.pair.x.shape
        summariser = network(**network_facts(shape, (self.options.summary,)))
        model = self.assemble(Scale(shape, self.options.x_scaling), summariser, shape)
        self.pair.remember_names(model)
        return model

    def calibrate(self, model: nn.Module, batch: Batch) -> None:
        super().calibrate(model, batch)
        assert isinstance(model.scale, Scale)
        model.scale.fit(batch["x"])

    def metrics(self, prediction: Tensor, batch: Batch) -> dict[str, float]:
        mean, truth = self.point(prediction), batch["y"]
        each = {name: regression_metrics(mean[:, n], truth[:, n]) for n, name in enumerate(self.names)}
        # Parameters have units of their own, so only R² can be averaged over them.
        found = {"r2": sum(one["r2"] for one in each.values()) / len(each)}
        found |= self.calibration(prediction, batch, self.names)
        return found | {f"{key}_{name}": one[key] for name, one in each.items() for key in ("r2", "rmse")}

    def figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        return self.posterior_figures(prediction, batch)

    def read(self, files: Sequence[Path], conditions: StorePosteriorConditions) -> Iterator[np.ndarray]:
        blocks = read_observations(files, self.schema, self.options.x, conditions)
        return regroup(blocks, max(1, DRAWS_IN_A_BLOCK // conditions.draws))

    def answer(self, committee: Committee, observed: Any, conditions: StorePosteriorConditions) -> Posterior:
        x = self.pair.observations(observed)
        scale = next(iter(committee.models.values())).scale
        assert isinstance(scale, Scale)
        draws = self.draw(committee, x, conditions.draws)
        return Posterior.from_draws(
            draws, names=self.names, axis_labels=self.axis_labels, notes=self.pair.far_out_notes(scale, x)
        )
