"""Posteriors for users' observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hpcml.engine.prediction import Prediction, Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Posterior(Prediction):
    """`mean` is the posterior mean, (observations, parameters). An ensemble is an equal mixture."""

    samples: np.ndarray
    """Shape (observations, draws, parameters)."""
    names: Sequence[str]
    axis_labels: Sequence[str] = ()
    """The names with their units."""

    @classmethod
    def from_draws(cls, draws: np.ndarray, **more: Any) -> Self:
        """From each member's: (members, observations, draws, parameters)."""
        # Members take turns, so that any first few samples are a fair draw from the mixture.
        samples = draws.transpose(1, 2, 0, 3).reshape(draws.shape[1], -1, draws.shape[3])
        return cls.of(draws.mean(2, dtype=np.float64).astype(draws.dtype), samples=samples, **more)

    def interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the central interval that holds this fraction."""
        low, high = np.quantile(self.samples, [(1 - level) / 2, (1 + level) / 2], axis=1)
        return low.astype(self.samples.dtype), high.astype(self.samples.dtype)

    def widths(self) -> dict[str, np.ndarray]:
        found = {"std": self.samples.std(1, dtype=np.float64).astype(self.samples.dtype)}
        for percent in (68, 95):
            found[f"low_{percent}"], found[f"high_{percent}"] = self.interval(percent / 100)
        return found

    def table(self) -> Table:
        observation, parameter = np.indices(self.mean.shape)
        columns = {
            "observation": observation,
            "parameter": np.array(self.names)[parameter],
            "mean": self.mean,
        }
        return {name: column.ravel() for name, column in (columns | self.widths()).items()}

    def arrays(self) -> dict[str, np.ndarray]:
        return {"mean": self.mean, **self.widths(), "samples": self.samples}

    def labels(self) -> dict[str, list[str]]:
        return {"parameters": list(self.names)}

    def figure(self) -> "Figure":
        from hpcml.tasks.posterior.figures import corner

        return corner(self.samples[0], self.axis_labels or self.names)
