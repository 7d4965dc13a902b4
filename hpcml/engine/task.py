"""The protocol between a science, or a user's own problem, and the engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.metrics import regression_metrics
from hpcml.engine.prediction import Committee, Prediction, finite_array
from hpcml.errors import InputError
from hpcml.options import Options
from hpcml.stores.schema import Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Batch = dict[str, Tensor]
"""Tensors with one entry for each example along their first axis."""


class Task[OptionsT: Options](ABC):
    """How to get batches, build the model, compute the loss and score predictions.

    Data flows `store rows -> examples() -> batch() -> loss()`. By default a batch holds the model's
    input as `x` and the truth as `y`. A task has no state that changes: members share it, and whatever
    is learnt from the data lives in the model's parameters and buffers.
    """

    options_type: ClassVar[type[Options]] = Options
    """The keys under `task.`."""
    conditions_type: ClassVar[type[Options]] = Options
    """The keys of `hpcml predict`, which describe the user's observations."""
    networks: ClassVar[Mapping[str, Callable[..., nn.Module]]] = {}
    """Short names for `model.class`. The other keys under `model.` are the network's arguments."""
    arrays: Sequence[str] = ("x", "y")
    """What to read from the store."""
    score_name: str = "loss"
    """What `error` measures."""
    max_threads: int | None = None
    """CPU threads past which a member gains little."""
    members_per_gpu: int = 4
    """How many members or trials share a GPU at once."""

    def __init__(self, options: OptionsT, schema: Schema) -> None:
        """Cheap, and the place to raise InputError if the options do not suit the store."""
        self.options = options
        self.schema = schema

    # Data

    def rows(self, split: str, rows: np.ndarray) -> np.ndarray:
        """Which of a split's rows to use, in ascending order."""
        return rows

    def examples(self, rows: Batch, draws: Draws) -> Batch:
        """Turn some store rows into examples, once, on the device. A row always gets the same draws."""
        return rows

    def batch(self, examples: Batch, draws: Draws) -> Batch:
        """Add noise or augmentation at each step, in float32, without changing `examples` in place.

        The draws are fresh in each epoch of training, and fixed for validation and test.
        """
        return examples

    # Training

    def build_model(self, network: Callable[..., nn.Module]) -> nn.Module:
        """`network(**facts)` makes the recipe's network, passing the facts that it has arguments for."""
        return network()

    def calibrate(self, model: nn.Module, batch: Batch) -> None:
        """Fit a new model's input and output scales to a large training batch, the same for every seed."""

    @abstractmethod
    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        """One value for each example. It may run under bfloat16 autocast and inside a CUDA graph."""

    def error(self, model: nn.Module, batch: Batch) -> Tensor:
        """One value for each example. Its validation mean is the score, which picks weights and trials."""
        return self.loss(model, batch)

    # Evaluation

    def for_evaluation(self) -> "Task":
        """The task as it is scored. Its examples may hold more, which only `metrics` needs."""
        return self

    def predict(self, model: nn.Module, batch: Batch) -> Tensor:
        """In the units of `y`, or whatever else `metrics` wants, such as draws from a posterior."""
        return model(batch["x"])

    def point(self, prediction: Tensor) -> Tensor:
        """The best guess within a prediction."""
        return prediction

    def pool(self, pooled: Tensor, prediction: Tensor, count: int) -> Tensor:
        """An ensemble's prediction once member number `count`, the second or later, joins it: their mean."""
        return pooled + (prediction - pooled) / count

    def metrics(self, prediction: Tensor, batch: Batch) -> dict[str, float]:
        """Measures over a whole split, on the CPU."""
        return regression_metrics(prediction, batch["y"])

    def figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        """Figures for the report, by caption, from what `metrics` gets."""
        return {}

    # Users' own inputs

    def read(self, files: Sequence[Path], conditions: Any) -> Iterator[Any]:
        """The observations in the files given to `hpcml predict`, in blocks that `answer` takes."""
        raise InputError(f"{type(self).__name__} reads no files: use hpcml.load(run).predict(array)")

    def answer(self, committee: Committee, observed: Any, conditions: Any) -> Prediction:
        """For observations as users hold them: by default an array, with one along each first axis."""
        values = finite_array(observed)
        self.check(values)
        return Prediction.of(committee.ask(self.infer, values))

    def check(self, observed: np.ndarray) -> None:
        """Raise InputError for observations that would give a confident wrong answer."""

    def infer(self, model: nn.Module, observed: Tensor) -> Tensor:
        """One member's result for each observation."""
        return self.predict(model, {"x": observed})
