"""Recover the smoothed temperature along a sightline from its flux."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, field_validator
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.metrics import regression_metrics
from hpcml.engine.prediction import Committee, Prediction, Table, finite_array
from hpcml.engine.task import Batch, Task
from hpcml.errors import InputError
from hpcml.forest import spectra
from hpcml.forest.forward import optical_depth
from hpcml.forest.networks import PaperNetwork, ResNet, Scaled
from hpcml.forest.patches import patch_mask
from hpcml.forest.smoothing import smooth
from hpcml.options import Options
from hpcml.stores.schema import Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SMOOTHING_MPC_H = 4.6875
"""The Gaussian σ of the target: 48 of the paper's pixels."""
GAP_MPC_H = 4 * SMOOTHING_MPC_H
"""Patches at least this far apart stay distinct after smoothing."""
MAX_TEMPERATURE_K = 3e5
"""Hotter gas, which is very rare, is broadened as if it had this temperature. That bounds a GPU's work."""
PAPER_ROWS = {"train": 20_000, "validation": 5_000, "test": 5_000}


class TemperatureOptions(Options):
    patch_temperature_k: float = Field(30_000, gt=0, le=MAX_TEMPERATURE_K)
    """Of the gas in the two heated patches. The paper has 20,000, 30,000 and 50,000."""
    patch_width_mpc_h: float = Field(50, ge=0)
    """The paper has 25, 50 and 66.67. Zero leaves the gas unheated."""
    snr: float | None = Field(50, gt=0)
    """The continuum over the noise in one pixel, or inf. The paper has 20, 50 and inf."""
    patches: Literal["fixed", "fresh"] = "fixed"
    """Placed once for each sightline, as in the paper, or anew in each epoch."""
    subset: Literal["paper", "all"] = "paper"
    """At most 20,000, 5,000 and 5,000 sightlines for training, validation and test, or all of them."""
    loss: Literal["l1", "mse", "rmsle"] = "l1"
    """As in the paper, rmsle is the mean squared difference of ln(1 + T), with no root."""

    @field_validator("snr", mode="before")
    @classmethod
    def _no_noise_is_null(cls, value: Any) -> Any:
        # JSON has no infinity.
        return None if value in ("inf", math.inf) else value


@dataclass(frozen=True, kw_only=True)
class Temperatures(Prediction):
    """In K, with shape (sightlines, pixels)."""

    position_mpc_h: np.ndarray

    def table(self) -> Table:
        sightline, pixel = np.indices(self.mean.shape)
        columns = {
            "observation": sightline,
            "position_mpc_h": self.position_mpc_h[pixel],
            "temperature_k": self.mean,
            "spread_k": self.spread,
        }
        return {name: column.ravel() for name, column in columns.items()}


class TemperatureTask(Task[TemperatureOptions]):
    """Heat two patches of each sightline, observe it, and predict its smoothed temperature.

    A batch holds the noisy flux as `x` and the smoothed temperature in K as `y`, both (sightlines, pixels).
    """

    options_type = TemperatureOptions
    networks = {"paper": PaperNetwork, "resnet": ResNet}
    arrays = ("tau_real", "velocity", "temperature")
    score_name = "mae_k"

    def __init__(self, options: TemperatureOptions, schema: Schema) -> None:
        super().__init__(options, schema)
        needs = [name for name in self.arrays if name not in schema.arrays]
        needs += [name for name in ("pixel_kms", "box_mpc_h", "mean_flux") if name not in schema.attributes]
        if needs:
            raise InputError(
                f"the forest task needs {', '.join(needs)}, which this {schema.kind} store lacks: "
                "make one with `hpcml simulate forest STORE`"
            )
        (self.pixels,) = schema.arrays["tau_real"].shape
        self.mean_flux: float = schema.attributes["mean_flux"]
        self.pixel_kms: float = schema.attributes["pixel_kms"]
        self.pixel_mpc_h: float = schema.attributes["box_mpc_h"] / self.pixels
        self._patch_pixels = round(options.patch_width_mpc_h / self.pixel_mpc_h)
        self._gap_pixels = round(GAP_MPC_H / self.pixel_mpc_h)
        widest = self.pixels // 2 - self._gap_pixels
        if self._patch_pixels > max(widest, 0):
            raise InputError(
                f"task.patch_width_mpc_h={options.patch_width_mpc_h:g}: two patches that are kept apart "
                f"fit these sightlines only up to a width of {max(widest, 0) * self.pixel_mpc_h:g}"
            )

    # Data

    def rows(self, split: str, rows: np.ndarray) -> np.ndarray:
        return rows[: PAPER_ROWS[split]] if self.options.subset == "paper" else rows

    def examples(self, rows: Batch, draws: Draws) -> Batch:
        return self._heat_and_observe(rows, draws) if self.options.patches == "fixed" else rows

    def batch(self, examples: Batch, draws: Draws) -> Batch:
        clean = examples if self.options.patches == "fixed" else self._heat_and_observe(examples, draws)
        if self.options.snr is None:
            return clean
        return clean | {"x": draws.normal("noise", self.pixels).div_(self.options.snr).add_(clean["x"])}

    def _heat_and_observe(self, rows: Batch, draws: Draws) -> Batch:
        heated = patch_mask(draws, self.pixels, self._patch_pixels, self._gap_pixels)
        temperature = rows["temperature"].masked_fill(heated, self.options.patch_temperature_k)
        # As in the paper, heat broadens the lines and leaves the ionisation as it was.
        tau = optical_depth(
            rows["tau_real"], rows["velocity"], temperature, self.pixel_kms, MAX_TEMPERATURE_K
        )
        return {"x": tau.neg_().exp_(), "y": smooth(temperature, SMOOTHING_MPC_H / self.pixel_mpc_h)}

    # Training

    def build_model(self, network: Callable[..., nn.Module]) -> nn.Module:
        return Scaled(network(pixels=self.pixels))

    def calibrate(self, model: nn.Module, batch: Batch) -> None:
        assert isinstance(model, Scaled)
        model.fit(batch["x"], batch["y"])

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        predicted, truth = model(batch["x"]), batch["y"]
        if self.options.loss == "rmsle":
            return (predicted.clamp(min=0).log1p() - truth.log1p()).square().mean(1)
        # In units of the truth's spread, so that one weight decay suits every patch temperature.
        residual = (predicted - truth) / model.std_k
        return (residual.abs() if self.options.loss == "l1" else residual.square()).mean(1)

    def error(self, model: nn.Module, batch: Batch) -> Tensor:
        return (model(batch["x"]) - batch["y"]).abs().mean(1)

    # Evaluation

    def metrics(self, prediction: Tensor, batch: Batch) -> dict[str, float]:
        truth = batch["y"]
        constant_mae = float((truth - truth.median()).abs().mean())
        return regression_metrics(prediction, truth) | {"constant_mae": constant_mae}

    def figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        from hpcml.forest import figures

        flux, truth, predicted = batch["x"].numpy(), batch["y"].numpy(), prediction.numpy()
        return {
            "Three sightlines: flux, and true and predicted temperature": figures.sightlines(
                self._positions_mpc_h, flux, truth, predicted
            ),
            "Predicted against true temperature, pixel by pixel": figures.predicted_against_true(
                truth, predicted
            ),
        }

    # Users' own inputs

    def read(self, files: Sequence[Path], conditions: Options) -> Iterator[np.ndarray]:
        return (spectra.read_flux(path, self.pixels, self.mean_flux) for path in files)

    def answer(self, committee: Committee, observed: Any, conditions: Options) -> Prediction:
        flux = finite_array(observed)
        spectra.check_flux(flux, self.pixels, self.mean_flux)
        return Temperatures.of(committee.ask(self.infer, flux), position_mpc_h=self._positions_mpc_h)

    @property
    def _positions_mpc_h(self) -> np.ndarray:
        return (np.arange(self.pixels) + 0.5) * self.pixel_mpc_h
