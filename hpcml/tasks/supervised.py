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
from hpcml.files import json_digest
from hpcml.options import Options
from hpcml.stores.importing.observations import FileConditions, observation_count, read_observations
from hpcml.stores.schema import Schema
from hpcml.tasks.adapter import Adapter, network_facts
from hpcml.tasks.networks import MLP
from hpcml.tasks.scaling import Scale, Scaling, Standardised
from hpcml.tasks.targets import Classes, Loss, Quantities

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FAR_OUT = 10.0
"""An observation whose standardised values have a larger root mean square gets a note."""


class SupervisedOptions(Options):
    x: str = "x"
    """The store's array that the network sees."""
    y: str = "y"
    """The array that it learns."""
    classes: Annotated[int, Field(ge=2)] | Annotated[list[int], Field(min_length=2)] | None = None
    """To classify: how many classes, if labels count from 0, or else their list. Text labels need no key."""
    loss: Loss = "mse"
    """For regression: mse, l1 or huber, of the scaled y."""
    x_scaling: Scaling = "auto"
    """auto standardises each index of a row's first axis. Or each value, one shared scale, or none."""
    y_scaling: Scaling = "auto"
    """The same. Use none for a network that bounds its own output, as by a sigmoid."""


class SupervisedModel(Standardised):
    names: Tensor
    """A digest of the names of columns and classes, or 0 if there are none."""

    def __init__(self, network: nn.Module, inputs: Scale, outputs: Scale, names: int, indices: bool) -> None:
        """With `indices`, x is passed on as integers, for an embedding."""
        super().__init__(network, inputs, outputs)
        self.indices = indices
        self.register_buffer("names", torch.tensor(names))
        self.register_load_state_dict_pre_hook(_check_names)

    def forward(self, x: Tensor) -> Tensor:
        """The network's own output: scaled y, or logits."""
        return self.network(x.long() if self.indices else self.inputs(x)).float()


def _check_names(model: SupervisedModel, weights: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    ours, theirs = int(model.names), int(weights.get(f"{prefix}names", 0))
    if ours and theirs and ours != theirs:
        raise InputError("this store's columns or classes are not those, in order, that the model learnt")


class SupervisedTask(Task[SupervisedOptions]):
    options_type = SupervisedOptions
    conditions_type = FileConditions
    networks: ClassVar[Mapping[str, Callable[..., nn.Module]]] = {"mlp": MLP}

    def __init__(self, options: SupervisedOptions, schema: Schema) -> None:
        super().__init__(options, schema)
        self.arrays = (options.x, options.y)
        for key, name in zip("xy", self.arrays, strict=True):
            if name not in schema.arrays:
                raise InputError(
                    f"the store has no array {name!r}: set task.{key} to one of {list(schema.arrays)}"
                )
        if options.x == options.y:
            raise InputError(f"task.x and task.y are both {options.x!r}")
        self._columns, self._classes = (schema.attributes.get(key, {}) for key in ("columns", "classes"))
        if options.x in self._classes:
            raise InputError(f"task.x={options.x} holds text labels, and a network takes numbers")
        self.x = schema.arrays[options.x]
        self.target = self._target()
        self.score_name = self.target.score_name

    def _target(self) -> Quantities | Classes:
        name, classes = self.options.y, self.options.classes
        spec, names = self.schema.arrays[name], self._classes.get(name)
        if not (classes or names):
            units = self.schema.attributes.get("column_units", {}).get(name, ())
            return Quantities(
                name, spec, self._columns.get(name, ()), units, self.options.loss, self.options.y_scaling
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
        facts = network_facts(self.x.shape, self.target.output_shapes[0])
        if isinstance(self.target, Classes):
            facts["num_classes"] = len(self.target.labels)
        own = network(**facts)
        embeds = isinstance(own, nn.Module) and any(isinstance(one, nn.Embedding) for one in own.modules())
        indices = embeds and np.dtype(self.x.dtype).kind in "iu"
        example = torch.zeros(self.x.shape, dtype=torch.long if indices else torch.float32)
        names = [self._columns.get(self.options.x), self._classes.get(self.options.y)]
        return SupervisedModel(
            Adapter(own, example, self.target.output_shapes),
            Scale(self.x.shape, "none" if indices else self.options.x_scaling),
            self.target.scale(),
            names=int(json_digest(names)[:15], 16) if any(names) else 0,
            indices=indices,
        )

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
        values = self._rows(observed)
        scale, notes = _own(next(iter(committee.models.values()))).inputs, []
        if scale.is_used:
            standard = scale(torch.from_numpy(values).to(committee.device)).reshape(len(values), -1)
            if (standard.square().mean(1) > FAR_OUT**2).any():
                notes.append(
                    "some observations lie far outside the training data: check their units and order"
                )
        return self.target.prediction(committee.ask(self.infer, values), notes)

    def _rows(self, observed: Any) -> np.ndarray:
        """As exact as the store's own."""
        columns = self._columns.get(self.options.x)
        try:
            # A data frame's columns are taken by name, as a file's are.
            named = observed[columns] if columns and hasattr(observed, "columns") else observed
            dtype = np.float32 if np.can_cast(self.x.dtype, np.float32) else np.float64
            with np.errstate(over="ignore"):
                values = np.array(named, dtype, order="C")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the input is not an array of numbers like {self.options.x}: {error}") from None
        if not observation_count(values.shape, self.x.shape):
            raise InputError(f"the input has the shape {values.shape}, not that of rows of {self.x.shape}")
        if not (finite := np.isfinite(values)).all():
            place = [int(index) for index in np.unravel_index(finite.argmin(), values.shape)]
            raise InputError(f"the input has NaN, infinity or too large a number at {place}")
        return values.reshape(-1, *self.x.shape)


def _own(model: nn.Module) -> SupervisedModel:
    assert isinstance(model, SupervisedModel)
    return model
