"""What every task that learns a posterior does, whatever its data."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.prediction import Committee
from hpcml.engine.task import Batch, Task
from hpcml.errors import InputError
from hpcml.options import Options
from hpcml.tasks.posterior.model import Bounds, PosteriorModel, Support

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_DRAWS, MOST_DRAWS = 4_000, 10**7
DRAWS_IN_A_BLOCK = 2**21


class PosteriorOptions(Options):
    estimator: Literal["nsf", "maf", "mdn", "glow"] = "nsf"
    """sbi's spline flow (nsf), affine flow (maf) or Gaussian mixture (mdn); or glow."""
    layers: PositiveInt = 3
    """A flow's transforms, or a mixture's components."""
    hidden: PositiveInt = 64
    """Width of the estimator's own dense layers."""
    summary: PositiveInt = 32
    """Features that the network gives the estimator, if it has an argument `outputs`."""
    test_draws: int = Field(400, ge=20, le=10_000)
    """From the posterior of each example, in `hpcml evaluate`."""


class PosteriorConditions(Options):
    draws: int = Field(DEFAULT_DRAWS, ge=100, le=MOST_DRAWS)
    """From the posterior of each observation."""


class PosteriorTask[OptionsT: PosteriorOptions](Task[OptionsT]):
    """`y` holds the parameters (N, P), and a prediction is draws from the posterior: (N, draws, P)."""

    score_name = "nll"
    dtype = torch.float32
    """Of the parameters."""

    @property
    @abstractmethod
    def names(self) -> Sequence[str]:
        """Of the parameters."""

    @property
    def axis_labels(self) -> Sequence[str]:
        return self.names

    @property
    @abstractmethod
    def bounds(self) -> Bounds: ...

    def assemble(self, scale: nn.Module, network: nn.Module, shape: Sequence[int]) -> PosteriorModel:
        """`scale`, then `network`, summarise data whose rows have this shape."""
        from hpcml.tasks.posterior import estimators  # sbi is slow to import.

        try:
            with torch.no_grad():
                summary = network.eval()(scale(torch.zeros(2, *shape))).numel() // 2
        except RuntimeError as error:
            raise InputError(f"the network cannot take a batch of shape {(2, *shape)}: {error}") from None
        options = self.options
        estimator = estimators.build(
            options.estimator, len(self.names), summary, options.layers, options.hidden
        )
        return PosteriorModel(scale, network.train(), estimator, Support(self.bounds, self.dtype))

    def batch(self, examples: Batch, draws: Draws) -> Batch:
        return examples | {"jitter": Support.jitter(draws, len(self.names))}

    def calibrate(self, model: nn.Module, batch: Batch) -> None:
        _posterior(model).support.fit(batch["y"], batch["jitter"])

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        return -_posterior(model).log_prob(batch["y"], batch["x"], batch["jitter"])

    def check_bounds(self, parameters: Tensor) -> None:
        for name, pair, low, high in zip(self.names, self.bounds, *parameters.aminmax(dim=0), strict=True):
            if pair and (low < pair[0] or high > pair[1]):
                raise InputError(
                    f"{name} runs from {low:g} to {high:g} in the store, past its bounds {[*pair]}"
                )

    # Evaluation

    def predict(self, model: nn.Module, batch: Batch) -> Tensor:
        return _posterior(model).sample(batch["x"], self.options.test_draws)

    def point(self, prediction: Tensor) -> Tensor:
        return prediction.mean(1)

    def pool(self, pooled: Tensor, prediction: Tensor, count: int) -> Tensor:
        """Draws from the members' equal mixture, by reservoir sampling."""
        return prediction.where(torch.rand(*pooled.shape[:2], 1) * count < 1, pooled)

    def calibration(self, prediction: Tensor, batch: Batch, keys: Sequence[str]) -> dict[str, float]:
        from hpcml.tasks.posterior import diagnostics

        return diagnostics.measures(prediction, batch["y"], keys)

    def posterior_figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        from hpcml.tasks.posterior import figures

        truth = batch["y"]
        return {
            "Calibration of the posteriors": figures.calibration(prediction, truth, self.names),
            "The posterior of the first example, and its truth": figures.corner(
                prediction[0].numpy(), self.axis_labels, truth[0].numpy()
            ),
        }

    # Users' own inputs

    def draw(self, committee: Committee, x: np.ndarray, draws: int) -> np.ndarray:
        """Shape (members, N, each member's share of the draws, P)."""
        if draws * len(x) > 100 * MOST_DRAWS:
            raise InputError(f"{draws} draws for each of {len(x)} inputs are too many: lower draws=")
        share = math.ceil(draws / len(committee.models))
        return committee.ask(lambda model, batch: _posterior(model).sample(batch, share), x)


def _posterior(model: nn.Module) -> PosteriorModel:
    assert isinstance(model, PosteriorModel)
    return model
