"""The two kinds of target of the `supervised` task: quantities and classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from hpcml.engine.metrics import regression_metrics
from hpcml.engine.prediction import Prediction, Table
from hpcml.errors import InputError
from hpcml.stores.schema import ArraySpec
from hpcml.tasks.adapter import Shape
from hpcml.tasks.scaling import Scale, Scaling

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Loss = Literal["mse", "l1", "huber"]
_LOSSES: dict[Loss, Callable[..., Tensor]] = {
    "mse": functional.mse_loss,
    "l1": functional.l1_loss,
    "huber": functional.huber_loss,
}
MOST_COLUMNS = 16
"""A target with no more values than this has a column, metrics and a panel for each."""


@dataclass(frozen=True, kw_only=True)
class QuantityPrediction(Prediction):
    names: Sequence[str] = ()

    def labels(self) -> dict[str, list[str]]:
        return {"targets": list(self.names)} if self.names else {}

    def table(self) -> Table:
        if not self.names:
            return super().table()
        table = {"observation": np.arange(len(self.mean))}
        mean, spread = (values.reshape(len(values), -1).T for values in (self.mean, self.spread))
        for name, its_mean, its_spread in zip(self.names, mean, spread, strict=True):
            table |= {name: its_mean, f"{name}_spread": its_spread}
        return table


@dataclass(frozen=True, kw_only=True)
class ClassPrediction(Prediction):
    """`mean` holds the probability of each of `classes`, along the second axis."""

    classes: np.ndarray

    def labels(self) -> dict[str, list[str]]:
        return {"classes": list(map(str, self.classes))}

    @property
    def label(self) -> np.ndarray:
        """The likeliest class."""
        return self.classes[self.mean.argmax(1)]

    def arrays(self) -> dict[str, np.ndarray]:
        """Text labels are given by their position in alphabetical order, as in the store."""
        return super().arrays() | {
            "class": self.mean.argmax(1) if self.classes.dtype.kind == "U" else self.label
        }

    def table(self) -> Table:
        observation, output = np.indices(self.label.reshape(len(self.mean), -1).shape)
        table = {
            "observation": observation,
            **({"output": output} if output.any() else {}),
            "class": self.label,
        }
        table |= {f"p_{name}": self.mean[:, index] for index, name in enumerate(self.classes)}
        return {name: column.ravel() for name, column in table.items()}


class Quantities:
    def __init__(
        self,
        name: str,
        spec: ArraySpec,
        columns: Sequence[str],
        units: Sequence[str],
        loss: Loss,
        scaling: Scaling,
    ) -> None:
        self.name, self.spec, self._loss, self._scaling = name, spec, _LOSSES[loss], scaling
        self.score_name = f"scaled_{loss}"
        self.output_shapes = [spec.shape]
        self._dtype = torch.float32 if np.can_cast(spec.dtype, np.float32) else torch.float64
        are_headings = len(set(columns) - {"observation"}) == len(columns) <= MOST_COLUMNS
        self.names = list(columns) if are_headings else []
        self._units = list(units) if self.names else [spec.unit]

    def scale(self) -> Scale:
        return Scale(self.spec.shape, self._scaling)

    def encode(self, y: Tensor) -> Tensor:
        return y.to(self._dtype)

    def loss(self, output: Tensor, y: Tensor, scale: Scale) -> Tensor:
        # In units of each target's spread, so that none drowns the others, and one lr suits any units.
        return self._loss(output, scale(y), reduction="none").reshape(len(y), -1).mean(1)

    def decode(self, output: Tensor, scale: Scale) -> Tensor:
        return scale.inverse(output, self._dtype)

    def metrics(self, prediction: Tensor, y: Tensor) -> dict[str, float]:
        metrics = regression_metrics(prediction, y)
        if len(set(self._units)) > 1:  # Errors in unlike units cannot be pooled.
            metrics = {"r2": metrics["r2"]}
        estimate, truth = (values.reshape(len(y), -1).double() for values in (prediction, y))
        mse = (estimate - truth).square().mean(0)
        r2 = 1 - mse / truth.var(0, correction=0)
        # Pooled, the differences between the targets' means would count as explained variance.
        metrics["r2"] = float(r2[r2.isfinite()].mean())
        for index, name in enumerate(self.names if len(self.names) > 1 else []):
            metrics |= {f"r2_{name}": float(r2[index]), f"rmse_{name}": float(mse[index].sqrt())}
        return metrics

    def figures(self, prediction: Tensor, y: Tensor) -> dict[str, "Figure"]:
        from hpcml.tasks import supervised_figures

        names = self.names or [self.name]
        values = (one.reshape(-1, len(names)).numpy() for one in (prediction, y))
        return {"Predicted against true": supervised_figures.scatter(names, self._units, *values)}

    def prediction(self, members: np.ndarray, notes: Sequence[str]) -> Prediction:
        return QuantityPrediction.of(members, names=self.names, notes=notes)


class Classes:
    score_name = "cross_entropy"

    def __init__(self, name: str, spec: ArraySpec, labels: Sequence[int], names: Sequence[int | str]) -> None:
        """`labels` are the classes as the store has them, and `names` as the user knows them."""
        self.name, self.labels, self.names = name, list(labels), list(names)
        self._one_hot = spec.shape == (len(labels),)
        shape: Shape = () if self._one_hot else tuple(size for size in spec.shape if size != 1)
        self._shape = shape
        self.output_shapes = [(len(labels), *shape), *([(1, *shape)] if len(labels) == 2 else [])]

    def scale(self) -> Scale:
        return Scale((), "none")

    def encode(self, y: Tensor) -> Tensor:
        if self._one_hot:
            if not (((y == 0) | (y == 1)).all() and (y.sum(1) == 1).all()):
                raise InputError(f"{self.name} has a value for each class, but its rows are not one-hot")
            return y.argmax(1)
        y = y.reshape(len(y), *self._shape).double()
        labels, order = y.new_tensor(self.labels).sort()
        position = torch.bucketize(y, labels).clamp(max=len(labels) - 1)
        if (strange := labels[position] != y).any():
            raise InputError(
                f"{self.name} holds {y[strange][0]:g}, which is none of the classes {self.labels!s:.60}: "
                "task.classes is their number if they count from 0, or else their list"
            )
        return order[position]

    def loss(self, output: Tensor, y: Tensor, scale: Scale) -> Tensor:
        # By a mask: the gradients of `gather` and `nll_loss` on images are not repeatable on a GPU.
        classes = torch.arange(len(self.labels), device=y.device).reshape(-1, *[1] * len(self._shape))
        log_probability = _logits(output).log_softmax(1).where(classes == y[:, None], 0).sum(1)
        return -log_probability.reshape(len(y), -1).mean(1)

    def decode(self, output: Tensor, scale: Scale) -> Tensor:
        return _logits(output).softmax(1)

    def metrics(self, prediction: Tensor, y: Tensor) -> dict[str, float]:
        counts = self._confusion(prediction, y)
        present = counts.sum(1) > 0
        return {
            "accuracy": float(counts.trace() / counts.sum()),
            "cross_entropy": float(-prediction.gather(1, y[:, None]).clamp(min=1e-30).log().mean()),
            "balanced_accuracy": float(np.mean(counts.diagonal()[present] / counts.sum(1)[present])),
        }

    def figures(self, prediction: Tensor, y: Tensor) -> dict[str, "Figure"]:
        from hpcml.tasks import supervised_figures

        counts = self._confusion(prediction, y)
        return {"Predicted against true class": supervised_figures.confusion(self.name, self.names, counts)}

    def prediction(self, members: np.ndarray, notes: Sequence[str]) -> Prediction:
        return ClassPrediction.of(members, classes=np.array(self.names), notes=notes)

    def _confusion(self, prediction: Tensor, y: Tensor) -> np.ndarray:
        """Counts by true class, then by predicted class."""
        size = len(self.labels)
        pairs = (y * size + prediction.argmax(1)).flatten()
        return pairs.bincount(minlength=size**2).reshape(size, size).numpy()


def _logits(output: Tensor) -> Tensor:
    """A single output is the log odds of the second of two classes."""
    return torch.cat([torch.zeros_like(output), output], 1) if output.shape[1] == 1 else output
