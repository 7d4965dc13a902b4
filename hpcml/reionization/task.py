"""Point estimates of the mean neutral fraction, from 21-cm power spectra."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from torch import Tensor, nn

from hpcml.engine.prediction import Committee, Prediction, Table
from hpcml.engine.task import Batch
from hpcml.reionization import bands
from hpcml.reionization.observations import Conditions, Origin
from hpcml.reionization.scaling import SpectrumScale
from hpcml.reionization.spectra import SpectraOptions, SpectraTask

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MIDDLE, _SPREAD = 0.5, 0.25
"""Of x_HI, near enough for any prior, so that a network's output is of order 1."""
_HUBER_ERROR = 0.02


class NeutralFractionOptions(SpectraOptions):
    loss: Literal["mse", "huber"] = "mse"
    """mse, or huber, which is linear in errors above 0.02."""


@dataclass(frozen=True, kw_only=True)
class NeutralFractions(Prediction):
    """x_HI, with shape (observations, 3)."""

    origin: Origin

    def table(self) -> Table:
        return self.origin.table({"x_HI": self.mean, "spread": self.spread})

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {"distance": self.origin.distance}


class Estimator(nn.Module):
    """From (N, maps, k∥, k⊥) in physical units to x_HI (N, spectra), not yet clipped."""

    def __init__(self, scale: SpectrumScale, network: nn.Module) -> None:
        super().__init__()
        self.scale, self.network = scale, network

    def forward(self, maps: Tensor) -> Tensor:
        return self.network(self.scale(maps)).reshape(len(maps), -1).float() * _SPREAD + _MIDDLE


class NeutralFractionTask(SpectraTask[NeutralFractionOptions]):
    options_type = NeutralFractionOptions
    score_name = "mse"

    def build_model(self, network: Callable[..., nn.Module]) -> nn.Module:
        return Estimator(self.new_scale(), network(maps=self.maps, outputs=self.spectra))

    def calibrate(self, model: nn.Module, batch: Batch) -> None:
        assert isinstance(model, Estimator)
        self.fit_scale(model.scale, batch)

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        # Not clipped, so that a prediction outside [0, 1] still has a gradient.
        estimate = model(batch["x"])
        if self.options.loss == "huber":
            return 2 * nn.functional.huber_loss(estimate, batch["y"], "none", _HUBER_ERROR).mean(1)
        return (estimate - batch["y"]).square().mean(1)

    def error(self, model: nn.Module, batch: Batch) -> Tensor:
        return (self.predict(model, batch) - batch["y"]).square().mean(1)

    def predict(self, model: nn.Module, batch: Batch) -> Tensor:
        return model(batch["x"]).clamp(0, 1)

    def metrics(self, prediction: Tensor, batch: Batch) -> dict[str, float]:
        return self.scores(prediction, batch)

    def figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        return self.science_figures(prediction, batch)

    def answer(self, committee: Committee, observed: Any, conditions: Conditions) -> NeutralFractions:
        x, origin = self.prepare(committee, observed, conditions)
        members = committee.ask(self.infer, x).reshape(len(committee.models), -1, len(bands.NAMES))
        return NeutralFractions.of(members, origin=origin, notes=origin.notes())
