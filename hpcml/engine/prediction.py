"""What a trained run says of users' observations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from hpcml.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Table = dict[str, np.ndarray]
"""Columns of equal length. One named `observation` counts from 0, and is renumbered across blocks."""


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """Arrays with one entry for each observation. A task that has more to say makes a subclass."""

    mean: np.ndarray
    spread: np.ndarray
    """The members' standard deviation: how far seeds disagree, not an error bar. NaN for a single model."""
    members: np.ndarray
    """Each member's own prediction, along an extra first axis."""
    notes: Sequence[str] = ()

    formats: ClassVar[Sequence[str]] = ()
    """The suffixes that `file` knows."""

    @classmethod
    def of(cls, members: np.ndarray, **more: Any) -> Self:
        mean = members.mean(axis=0)
        spread = members.std(axis=0, ddof=1) if len(members) > 1 else mean * np.nan
        return cls(mean=mean, spread=spread, members=members, **more)

    def table(self) -> Table:
        """What `hpcml predict` prints, and writes as CSV."""
        observation, output = np.indices(self.mean.reshape(len(self.mean), -1).shape)
        columns = {"observation": observation, "output": output, "mean": self.mean, "spread": self.spread}
        return {name: column.ravel() for name, column in columns.items()}

    def summary(self) -> dict[str, Table]:
        """Short tables by title, which are printed even when the main one goes to a file."""
        return {}

    def arrays(self) -> dict[str, np.ndarray]:
        """What goes into HDF5 and Zarr. Blocks are joined along the first axis."""
        return {"mean": self.mean, "spread": self.spread}

    def labels(self) -> dict[str, list[str]]:
        """What lies along the arrays' other axes. These become attributes of the file."""
        return {}

    def figure(self) -> "Figure | None":
        """Of the first observation."""
        return None

    def file(self, suffix: str) -> bytes:
        """The content of a file in one of `formats`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Committee:
    """The members' models, on their device."""

    models: Mapping[str, nn.Module]
    device: torch.device
    batch_size: int

    def ask(self, question: Callable[..., Tensor], *inputs: np.ndarray) -> np.ndarray:
        """`question(model, *batches)` of each member. The result's shape is (members, observations, ...)."""
        parts = []
        for batch in zip(
            *(torch.from_numpy(values).split(self.batch_size) for values in inputs), strict=True
        ):
            answers = [
                question(model, *(values.to(self.device, copy=True) for values in batch))
                for model in self.models.values()
            ]
            parts.append(torch.stack(answers).cpu())
        return torch.cat(parts, dim=1).numpy()


def finite_array(observed: ArrayLike, dtype: type = np.float32) -> np.ndarray:
    """A copy."""
    try:
        with np.errstate(over="ignore"):
            values: np.ndarray = np.array(observed, dtype=dtype, order="C", ndmin=1)
    except (TypeError, ValueError) as error:
        raise InputError(f"the input is not an array of numbers: {error}") from None
    if values.size == 0:
        raise InputError("the input is empty")
    if not (finite := np.isfinite(values)).all():
        place = np.unravel_index(finite.argmin(), values.shape)
        raise InputError(f"the input has NaN, infinity or too large a number at {list(map(int, place))}")
    return values
