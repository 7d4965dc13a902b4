"""Temperature with calibrated intervals, T₀ and hot regions, from a spectrum of any kind."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor, nn
from torch.nn import functional

from hpcml.engine.draws import Draws
from hpcml.engine.metrics import regression_metrics
from hpcml.engine.prediction import Committee
from hpcml.engine.task import Batch, Task
from hpcml.errors import InputError
from hpcml.forest.general import files, gas, grid
from hpcml.forest.general.answer import Temperatures, answer
from hpcml.forest.general.network import INTERVALS, MEDIAN, QUANTILES, Estimate, GeneralNetwork
from hpcml.forest.general.quasar import Spectrum, forest_of
from hpcml.forest.general.sightlines import Sightlines
from hpcml.forest.general.spectra import Conditions, Spectra
from hpcml.options import Options
from hpcml.stores.schema import Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = {"train": 8192, "validation": 512, "test": 4096}
"""Each is varied anew whenever it is used, so more would only cost memory."""
HOT_WEIGHT, T0_WEIGHT = 0.03, 0.15
"""In the loss, beside the temperature's."""


class GeneralOptions(Options):
    kept: float = Field(0.45, ge=0, le=1)
    """The share of examples that keep the store's structure."""
    kept_temperature: float = Field(2 / 3, ge=0, le=1)
    """The share of those that keep all else too. With 0, the network cannot learn the store's T₀."""
    vary: bool = True
    """If false, sightlines are whole and as stored, with no patches. That is for `hpcml evaluate`."""
    mean_flux: float | None = Field(None, ge=grid.MEAN_FLUXES[0], le=grid.MEAN_FLUXES[1])
    """With vary=false, scale the optical depth to give this."""
    temperature_factor: float = Field(1, ge=0.1, le=10)
    """With vary=false, multiply the temperature by this."""
    snr: PositiveFloat | None = None
    """With vary=false, the continuum over the noise in one of the store's pixels."""

    @model_validator(mode="after")
    def _fixed_values_are_not_varied(self) -> Self:
        if self.vary and (self.mean_flux or self.snr or self.temperature_factor != 1):
            raise ValueError("task.mean_flux, task.temperature_factor and task.snr need task.vary=false")
        return self


class GeneralTask(Task[GeneralOptions]):
    """A prediction is an `Estimate`, packed into one tensor."""

    options_type = GeneralOptions
    conditions_type = Conditions
    networks = {"general": GeneralNetwork}
    score_name = "mae_k"
    max_threads = 4

    def __init__(self, options: GeneralOptions, schema: Schema) -> None:
        super().__init__(options, schema)
        self.arrays = ["tau_real", "velocity", "temperature"]
        facts = ("pixel_kms", "box_mpc_h", "redshift")
        needs = [name for name in self.arrays if name not in schema.arrays]
        if needs := needs + [name for name in facts if name not in schema.attributes]:
            raise InputError(
                f"the forest task needs {', '.join(needs)}, which this {schema.kind} store lacks: "
                "make one with `hpcml simulate forest STORE` or `hpcml import`"
            )
        self.arrays += ["density"] if "density" in schema.arrays else []
        (pixels,) = schema.arrays["tau_real"].shape
        self.sightlines = Sightlines(pixels, *(schema.attributes[name] for name in facts))
        grid.check_coverage("the store", pixels, self.sightlines.pixel_kms, self.sightlines.redshift, True)

    # Data

    def rows(self, split: str, rows: np.ndarray) -> np.ndarray:
        return rows[: MOST_ROWS[split]]

    def examples(self, rows: Batch, draws: Draws) -> Batch:
        options = self.options
        if options.vary:
            return gas.decompose(rows)
        return self.sightlines.stored(rows, draws, options.temperature_factor, options.mean_flux, options.snr)

    def batch(self, examples: Batch, draws: Draws) -> Batch:
        if not self.options.vary:
            return examples
        return self.sightlines.varied(
            examples, draws, gas.Kept(self.options.kept, self.options.kept_temperature)
        )

    # Training

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        estimate = model(batch)
        temperature = _pinball(estimate.temperature_k, batch["y"][:, None])
        hot = functional.binary_cross_entropy_with_logits(
            estimate.hot_logit, batch["hot"].float(), reduction="none"
        )
        t0 = _pinball(estimate.t0_k, batch["t0_k"])
        return ((temperature + HOT_WEIGHT * hot) * batch["scored"]).mean(1) + T0_WEIGHT * t0

    def error(self, model: nn.Module, batch: Batch) -> Tensor:
        error = (model(batch).temperature_k[:, MEDIAN] - batch["y"]).abs()
        return (error * batch["scored"]).sum(1) / batch["scored"].sum(1)

    # Evaluation

    def predict(self, model: nn.Module, batch: Batch) -> Tensor:
        return model(batch).packed()

    def point(self, prediction: Tensor) -> Tensor:
        return Estimate.unpacked(prediction).temperature_k[:, MEDIAN]

    def metrics(self, prediction: Tensor, batch: Batch) -> dict[str, float]:
        estimate, scored = Estimate.unpacked(prediction), batch["scored"]
        quantiles, truth, t0 = estimate.temperature_k.mT[scored], batch["y"][scored], batch["t0_k"][:, 0]
        measures = regression_metrics(quantiles[:, MEDIAN], truth) | {
            "constant_mae": (truth - truth.median()).abs().mean(),
            "median_ratio": (quantiles[:, MEDIAN] / truth).median(),
            "t0_mae": (estimate.t0_k[:, MEDIAN] - t0).abs().mean(),
            "t0_median_ratio": (estimate.t0_k[:, MEDIAN] / t0).median(),
        }
        for prefix, values, true in (("", quantiles, truth), ("t0_", estimate.t0_k, t0)):
            for percent, (lower, upper) in INTERVALS.items():
                covered = (values[:, lower] <= true) & (true <= values[:, upper])
                measures[f"{prefix}coverage_{percent}"] = covered.float().mean()
        claimed, hot = estimate.hot_logit[scored] > 0, batch["hot"][scored]
        measures["false_hot_share"] = (claimed & ~hot).sum() / (~hot).sum().clamp(min=1)
        if hot.any():
            measures["found_hot_share"] = claimed[hot].float().mean()
        return {name: float(value) for name, value in measures.items()}

    def figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        from hpcml.forest.general import figures

        quantiles = Estimate.unpacked(prediction).temperature_k
        return {
            "Three sightlines: flux, and true and predicted temperature": figures.examples(quantiles, batch),
            "How often the truth lies below each predicted quantile": figures.calibration(quantiles, batch),
        }

    # Users' own inputs

    def read(self, paths: Sequence[Path], conditions: Conditions) -> Iterator[Spectra]:
        return (block for path in paths for block in files.read(path, conditions))

    def answer(self, committee: Committee, observed: Any, conditions: Conditions) -> Temperatures:
        """For a quasar's `Spectrum`, or normalised flux of shape (pixels) or (sightlines, pixels)."""
        if isinstance(observed, Spectrum):
            observed = forest_of(observed, conditions)
        elif not isinstance(observed, Spectra):
            observed = Spectra.of_flux(observed, conditions)
        return answer(committee, observed)


def _pinball(quantiles_k: Tensor, truth_k: Tensor) -> Tensor:
    """Least where each entry of axis 1 is the true quantile. On √T, hot gas does not outweigh the rest."""
    misses = (torch.sqrt(truth_k / 1e4) - torch.sqrt(quantiles_k / 1e4)).unbind(1)
    losses = [level * miss + (-miss).relu() for level, miss in zip(QUANTILES, misses, strict=True)]
    return torch.stack(losses).sum(0)
