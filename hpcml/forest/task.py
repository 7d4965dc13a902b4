"""Recover the smoothed temperature along a sightline from its flux."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.prediction import Committee, Prediction, finite_array
from hpcml.engine.task import Batch, Task
from hpcml.errors import InputError
from hpcml.forest import measures, spectra, variation
from hpcml.forest.forward import optical_depth
from hpcml.forest.model import Thermometer
from hpcml.forest.options import MAX_TEMPERATURE_K, TemperatureOptions
from hpcml.forest.paper_network import PaperNetwork
from hpcml.forest.patches import Patches
from hpcml.forest.resnet import ResNet
from hpcml.forest.smoothing import smooth
from hpcml.options import Options
from hpcml.stores.schema import Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GAP_SIGMAS = 4
"""Patches this many smoothing lengths apart stay distinct."""
PAPER_ROWS = {"train": 20_000, "validation": 5_000, "test": 5_000}


class TemperatureTask(Task[TemperatureOptions]):
    """Heat two patches of each sightline, observe it, and predict its smoothed temperature.

    A batch holds the noisy flux as `x` and the smoothed temperature in K as `y`, both (sightlines, pixels).
    """

    options_type = TemperatureOptions
    networks = {"paper": PaperNetwork, "resnet": ResNet}
    score_name = "mae_k"

    def __init__(self, options: TemperatureOptions, schema: Schema) -> None:
        super().__init__(options, schema)
        self.arrays = ("tau_real", "velocity", "temperature" if options.relation == "store" else "density")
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
        box_mpc_h: float = schema.attributes["box_mpc_h"]
        self.pixel_mpc_h = box_mpc_h / self.pixels
        self.position_mpc_h = (np.arange(self.pixels) + 0.5) * self.pixel_mpc_h
        self.patch_pixels = round(options.patch_width_mpc_h / self.pixel_mpc_h)
        self._smoothing_pixels = options.smoothing_mpc_h / self.pixel_mpc_h
        self._gap_pixels = round(GAP_SIGMAS * self._smoothing_pixels)
        widest = self.pixels // 2 - self._gap_pixels
        if self.patch_pixels > max(widest, 0):
            raise InputError(
                f"task.patch_width_mpc_h={options.patch_width_mpc_h:g}: two patches that are kept apart "
                f"fit these sightlines only up to a width of {max(widest, 0) * self.pixel_mpc_h:g}. "
                f"Try task.patch_width_mpc_h={box_mpc_h / 8:.2g} task.smoothing_mpc_h={box_mpc_h / 85:.2g}"
            )

    # Data

    def rows(self, split: str, rows: np.ndarray) -> np.ndarray:
        return rows[: PAPER_ROWS[split]] if self.options.subset == "paper" else rows

    def examples(self, rows: Batch, draws: Draws) -> Batch:
        return self._with_patches(rows, draws) if self.options.patches == "fixed" else rows

    def batch(self, examples: Batch, draws: Draws) -> Batch:
        clean = examples if self.options.patches == "fixed" else self._with_patches(examples, draws)
        flux, truth = clean["x"], clean["y"]
        if self.options.roll:
            flux, truth = variation.rolled(draws, flux, truth)
        return {"x": self.noisy(flux, draws), "y": truth}

    def observe(self, rows: Batch, heated: Tensor, draws: Draws) -> Batch:
        """The clean flux and the smoothed temperature, with the gas hot wherever `heated` is true."""
        own = self.options.relation == "store"
        background = rows["temperature"] if own else variation.random_relation(rows["density"], draws)
        temperature = background.masked_fill(heated, self.options.patch_temperature_k)
        # As in the paper, heat broadens the lines and leaves the ionisation as it was.
        tau = optical_depth(
            rows["tau_real"], rows["velocity"], temperature, self.pixel_kms, MAX_TEMPERATURE_K
        )
        return {"x": tau.neg_().exp_(), "y": smooth(temperature, self._smoothing_pixels)}

    def noisy(self, flux: Tensor, draws: Draws) -> Tensor:
        snr = self.options.snr
        return flux if snr is None else draws.normal("noise", self.pixels).div_(snr).add_(flux)

    def _patches(self, draws: Draws) -> Patches:
        return Patches.draw(draws, self.pixels, self.patch_pixels, self._gap_pixels)

    def _with_patches(self, rows: Batch, draws: Draws) -> Batch:
        return self.observe(rows, self._patches(draws).mask(self.pixels), draws)

    # Training

    def build_model(self, network: Callable[..., nn.Module]) -> nn.Module:
        return Thermometer(network(pixels=self.pixels), self.pixel_kms, self.options.standardise)

    def calibrate(self, model: nn.Module, batch: Batch) -> None:
        assert isinstance(model, Thermometer)
        model.fit(batch["x"], batch["y"])

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        assert isinstance(model, Thermometer)
        predicted, truth = model(batch["x"]), batch["y"]
        if self.options.loss == "rmsle":
            errors, unit = (predicted.clamp(min=0).log1p() - truth.log1p()).square(), torch.ones(())
        elif self.options.loss == "l1":
            errors, unit = (predicted - truth).abs(), model.outputs.std.float()
        else:
            errors, unit = (predicted - truth).square(), model.outputs.std.float().square()
        # In units of the truth's spread, so that one weight decay suits every patch temperature.
        return errors.mean(1) / unit if self.options.standardise else errors.sum(1)

    def error(self, model: nn.Module, batch: Batch) -> Tensor:
        return (model(batch["x"]) - batch["y"]).abs().mean(1)

    def for_evaluation(self) -> "ScoringTask":
        return ScoringTask(self.options.model_copy(update={"patches": "fixed", "roll": False}), self.schema)

    # Users' own inputs

    def read(self, files: Sequence[Path], conditions: Options) -> Iterator[np.ndarray]:
        return (spectra.read_flux(path, self.pixels, self.mean_flux) for path in files)

    def answer(self, committee: Committee, observed: Any, conditions: Options) -> Prediction:
        flux = finite_array(observed)
        spectra.check_flux(flux, self.pixels, self.mean_flux)
        return spectra.Temperatures.of(committee.ask(self.infer, flux), position_mpc_h=self.position_mpc_h)


class ScoringTask(TemperatureTask):
    """Batches also hold the patches' `starts`, and the flux of the `unheated` gas under the same noise.

    A prediction is for both fluxes, with shape (sightlines, 2, pixels). False alarms come from the second.
    """

    def examples(self, rows: Batch, draws: Draws) -> Batch:
        starts = self._patches(draws).starts
        unheated = self.observe(rows, starts.new_zeros((), dtype=torch.bool), draws)["x"]
        return super().examples(rows, draws) | {"starts": starts, "unheated": unheated}

    def batch(self, examples: Batch, draws: Draws) -> Batch:
        return examples | {name: self.noisy(examples[name], draws) for name in ("x", "unheated")}

    def predict(self, model: nn.Module, batch: Batch) -> Tensor:
        return torch.stack([model(batch["x"]), model(batch["unheated"])], dim=1)

    def point(self, prediction: Tensor) -> Tensor:
        return prediction[:, 0]

    def metrics(self, prediction: Tensor, batch: Batch) -> dict[str, float]:
        (predicted, unheated), truth = prediction.unbind(1), batch["y"]
        found = measures.temperature_measures(predicted, truth)
        if not self.patch_pixels:
            return found
        patches = Patches(batch["starts"], self.patch_pixels)
        return found | measures.patch_measures(
            predicted, truth, unheated, patches, self.options.patch_temperature_k
        )

    def figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        from hpcml.forest import figures

        flux, truth, predicted = batch["x"].numpy(), batch["y"].numpy(), self.point(prediction).numpy()
        return {
            "Three sightlines: flux, and true and predicted temperature": figures.sightlines(
                self.position_mpc_h, flux, truth, predicted
            ),
            "Predicted against true temperature, pixel by pixel": figures.predicted_against_true(
                truth, predicted
            ),
        }
