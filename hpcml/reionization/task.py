"""The mean neutral fraction of a band from its 21-cm power spectrum."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.metrics import regression_metrics
from hpcml.engine.task import Batch, Task
from hpcml.errors import InputError
from hpcml.options import Options
from hpcml.reionization import bands, noise
from hpcml.reionization.checks import check_spectra
from hpcml.reionization.files import read_spectra, sources
from hpcml.reionization.networks import SECNN
from hpcml.reionization.noise import Noise
from hpcml.reionization.scaling import Scaled
from hpcml.stores.schema import Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class NeutralFractionOptions(Options):
    noise: Noise = "none"
    """Telescope noise, drawn afresh at each step. The model then takes spectra with that noise included."""


class NeutralFractionTask(Task[NeutralFractionOptions]):
    """An example is one band of one light cone: `x` is its spectrum less the noise floor, `y` its x_HI."""

    options_type = NeutralFractionOptions
    networks: ClassVar[Mapping[str, Callable[..., nn.Module]]] = {"se-cnn": SECNN}
    arrays = ("power", "neutral_fraction")
    score_name = "mse"
    max_threads = 1
    members_per_gpu = 16

    def __init__(self, options: NeutralFractionOptions, schema: Schema) -> None:
        super().__init__(options, schema)
        for name, shape in zip(self.arrays, (bands.SHAPE, bands.SHAPE[:1]), strict=True):
            if name not in schema.arrays or schema.arrays[name].shape != shape:
                raise InputError(
                    f"this {schema.kind} store has no array {name!r} of shape {shape}: "
                    "make one with `hpcml simulate reionization STORE`"
                )
        self.floor = noise.LEVELS[options.noise] * noise.FLOOR_100H

    def examples(self, rows: Batch, draws: Draws) -> Batch:
        power = rows["power"]
        band = torch.arange(len(bands.NAMES), device=power.device).repeat(len(power))
        examples = {"x": power.flatten(0, 1), "y": rows["neutral_fraction"].flatten(), "band": band}
        if self.options.noise != "none":
            # Carried with the examples, so that a step copies nothing to the device.
            examples["floor"] = power.new_tensor(self.floor)[band, None]
            examples["fractional_error"] = power.new_tensor(noise.FRACTIONAL_ERROR)[band, None]
        return examples

    def batch(self, examples: Batch, draws: Draws) -> Batch:
        if self.options.noise == "none":
            return examples
        signal = examples["x"]
        scatter = noise.scatter(signal, examples["floor"], examples["fractional_error"], draws)
        return {**examples, "x": signal + scatter}

    def build_model(self, network: Callable[..., nn.Module]) -> nn.Module:
        return Scaled(network())

    def calibrate(self, model: nn.Module, batch: Batch) -> None:
        assert isinstance(model, Scaled)
        noise_std = batch["x"].new_tensor((self.floor * noise.FRACTIONAL_ERROR).mean(axis=0))
        model.calibrate(batch["x"], batch["y"], noise_std)

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        # Not clipped, so that a prediction outside [0, 1] still has a gradient.
        return (model(batch["x"]) - batch["y"]).square()

    def error(self, model: nn.Module, batch: Batch) -> Tensor:
        return (self.predict(model, batch) - batch["y"]).square()

    def predict(self, model: nn.Module, batch: Batch) -> Tensor:
        return model(batch["x"]).clamp(0, 1)

    def metrics(self, prediction: Tensor, batch: Batch) -> dict[str, float]:
        metrics = regression_metrics(prediction, batch["y"])
        for band, (low_mhz, _) in enumerate(bands.EDGES_MHZ):
            inside = batch["band"] == band
            for name, value in regression_metrics(prediction[inside], batch["y"][inside]).items():
                metrics[f"{name}_{low_mhz:g}mhz"] = value
        return metrics

    def figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        from hpcml.reionization import figures  # Matplotlib is slow to import, and training never needs it.

        results = prediction.numpy(), batch["y"].numpy(), batch["band"].numpy()
        caption = "Power spectra of one light cone"
        if self.options.noise != "none":
            caption += f", less the {self.options.noise} noise floor (grey cells are negative)"
        return {
            "Predicted against true neutral fraction": figures.predicted_against_true(*results),
            caption: figures.example_spectra(batch["x"].numpy(), *results),
        }

    def read(self, files: Sequence[Path]) -> np.ndarray:
        return read_spectra(files)

    def check(self, observed: np.ndarray) -> None:
        check_spectra(observed, self.options.noise)

    def infer(self, model: nn.Module, observed: Tensor) -> Tensor:
        """x_HI (N, 3) from spectra (N, 3, 10, 10) that include the noise the model was trained with."""
        signal = observed.float() - observed.new_tensor(self.floor[:, None], dtype=torch.float32)
        return self.predict(model, {"x": signal.flatten(0, 1)}).unflatten(0, observed.shape[:2])

    def table(self, mean: np.ndarray, spread: np.ndarray, files: Sequence[Path]) -> dict[str, Sequence[Any]]:
        observation, band = np.indices(mean.shape).reshape(2, -1)
        return {
            "observation": observation.tolist(),
            "band": [bands.NAMES[index] for index in band],
            "redshift": bands.redshift(bands.CENTRES_MHZ).round(2)[band].tolist(),
            "x_HI": mean.ravel().tolist(),
            "spread": spread.ravel().tolist(),
            "file": list(map(str, sources(files, len(mean)))),
        }
