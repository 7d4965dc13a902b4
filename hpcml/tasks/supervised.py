"""Learn one array of any store from another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.prediction import Committee, Prediction
from hpcml.engine.task import Batch, Task
from hpcml.errors import InputError
from hpcml.stores.importing.observations import FileConditions, read_observations
from hpcml.stores.schema import Schema
from hpcml.tasks.adapter import Adapter, network_facts
from hpcml.tasks.networks import MLP
from hpcml.tasks.pairs import Pair, PairOptions
from hpcml.tasks.scaling import Scale, Scaling, Standardised
from hpcml.tasks.targets import Classes, Loss, Quantities

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class SupervisedOptions(PairOptions):
    classes: Annotated[int, Field(ge=2)] | Annotated[list[int], Field(min_length=2)] | None = None
    """To classify: how many classes, if labels count from 0, or else their list. Text labels need no key."""
    loss: Loss = "mse"
    """For regression: mse, l1 or huber, of the scaled y."""
    y_scaling: Scaling = "auto"
    """As x_scaling. Use none for a network that bounds its own output, as by a sigmoid."""


class SupervisedModel(Standardised):
    def __init__(self, network: nn.Module, inputs: Scale, outputs: Scale, indices: bool) -> None:
        """With `indices`, x is passed on as integers, for an embedding."""
        super().__init__(network, inputs, outputs)
        self.indices = indices

    def forward(self, x: Tensor) -> Tensor:
        """The network's own output: scaled y, or logits."""
        return self.network(x.long() if self.indices else self.inputs(x)).float()


class SupervisedTask(Task[SupervisedOptions]):
    options_type = SupervisedOptions
    conditions_type = FileConditions
    networks: ClassVar[Mapping[str, Callable[..., nn.Module]]] = {"mlp": MLP}

    def __init__(self, options: SupervisedOptions, schema: Schema) -> None:
        super().__init__(options, schema)
        self.arrays = (options.x, options.y)
        self.pair = Pair(options, schema)
        self.target = self._target()
        self.score_name = self.target.score_name

    def _target(self) -> Quantities | Classes:
        name, classes = self.options.y, self.options.classes
        spec, names = self.pair.y, self.pair.y_classes or []
        if not (classes or names):
            return Quantities(
                name, spec, self.pair.y_names, self.pair.y_units, self.options.loss, self.options.y_scaling
            )
        if self.options.loss != "mse":
            raise InputError(f"task.loss={self.options.loss} is for regression: classes use cross-entropy")
        if names and (len(names) < 2 or classes not in (None, len(names))):
            raise InputError(
                f"{name} has {len(names)} class(es), {names!s:.80}: it needs two, and no task.classes"
            )
        labels = classes if isinstance(classes, list) else list(range(classes or len(names)))
        return Classes(name, spec, labels, names or labels)

    # Training

    def examples(self, rows: Batch, draws: Draws) -> Batch:
        return {"x": rows[self.options.x], "y": self.target.encode(rows[self.options.y])}

    def build_model(self, network: Callable[..., nn.Module]) -> nn.Module:
        facts = network_facts(self.pair.x.shape, self.target.output_shapes[0])
        if isinstance(self.target, Classes):
            facts["num_classes"] = len(self.target.labels)
        own = network(**facts)
        embeds = isinstance(own, nn.Module) and any(isinstance(one, nn.Embedding) for one in own.modules())
        indices = embeds and np.dtype(self.pair.x.dtype).kind in "iu"
        example = torch.zeros(self.pair.x.shape, dtype=torch.long if indices else torch.float32)
        model = SupervisedModel(
            Adapter(own, example, self.target.output_shapes),
            Scale(self.pair.x.shape, "none" if indices else self.options.x_scaling),
            self.target.scale(),
            indices,
        )
        self.pair.remember_names(model)
        return model

    def calibrate(self, model: nn.Module, batch: Batch) -> None:
        _own(model).fit(batch["x"], batch["y"])

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        return self.target.loss(model(batch["x"]), batch["y"], _own(model).outputs)

    # Evaluation

    def predict(self, model: nn.Module, batch: Batch) -> Tensor:
        """y in the user's units, or the probability of each class."""
        return self.target.decode(model(batch["x"]), _own(model).outputs)

    def metrics(self, prediction: Tensor, batch: Batch) -> dict[str, float]:
        return self.target.metrics(prediction, batch["y"])

    def figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        return self.target.figures(prediction, batch["y"])

    # Users' own inputs

    def read(self, files: Sequence[Path], conditions: FileConditions) -> Iterator[np.ndarray]:
        return read_observations(files, self.schema, self.options.x, conditions)

    def answer(self, committee: Committee, observed: Any, conditions: FileConditions) -> Prediction:
        values = self.pair.observations(observed)
        notes = self.pair.far_out_notes(_own(next(iter(committee.models.values()))).inputs, values)
        return self.target.prediction(committee.ask(self.infer, values), notes)


def _own(model: nn.Module) -> SupervisedModel:
    assert isinstance(model, SupervisedModel)
    return model
