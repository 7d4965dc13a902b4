"""What the point estimators and the posteriors share: spectra in, neutral fractions out."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.metrics import regression_metrics
from hpcml.engine.prediction import Committee
from hpcml.engine.task import Batch, Task
from hpcml.errors import InputError
from hpcml.options import Options
from hpcml.reionization import bands, networks, noise
from hpcml.reionization.files import Spectra, read_blocks
from hpcml.reionization.noise import Noise
from hpcml.reionization.observations import Conditions, Origin, subtract_floor
from hpcml.reionization.scaling import SpectrumScale
from hpcml.stores.schema import Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BANDS = len(bands.NAMES)
_SOFTENING_SIGMAS = 3
"""Noise passes through the scale's linear part, so that a network can average it away."""


class SpectraOptions(Options):
    bands: Literal["one", "labelled", "all"] = "one"
    """What the network reads: one band, one band and maps that say which, or all three."""
    noise: Noise = "none"
    """Telescope noise, drawn afresh at each step: none, ska-100h, ska-1000h, or ska for all between."""
    hours: float | None = Field(None, ge=100, le=1000)
    """With noise=ska, this observing time alone. That is for `hpcml evaluate`."""

    @model_validator(mode="after")
    def _hours_need_a_range(self) -> Self:
        if self.hours and self.noise != "ska":
            raise ValueError(f"task.hours picks from task.noise=ska, and this has task.noise={self.noise}")
        return self


class SpectraTask[OptionsT: SpectraOptions](Task[OptionsT]):
    """An example is one band of a light cone, or all three.

    `x` is (N, maps, k∥, k⊥): the spectra less the noise floor, then constant maps that say which band it is
    or how deep the noise. `y` begins with the x_HI of each spectrum, and `band` says which they are.
    A model keeps its SpectrumScale as `scale`.
    """

    conditions_type: ClassVar[type[Options]] = Conditions
    networks = networks.BY_NAME
    arrays: Sequence[str] = ("power", "neutral_fraction")
    max_threads = 1
    members_per_gpu = 16

    def __init__(self, options: OptionsT, schema: Schema) -> None:
        super().__init__(options, schema)
        for name, shape in (("power", bands.SHAPE), ("neutral_fraction", bands.SHAPE[:1])):
            if name not in schema.arrays or schema.arrays[name].shape != shape:
                raise InputError(
                    f"this {schema.kind} store has no array {name!r} of shape {shape}: "
                    "make one with `hpcml simulate reionization STORE`"
                )
        self.spectra = _BANDS if options.bands == "all" else 1
        self.maps = self.spectra + _BANDS * (options.bands == "labelled") + (options.noise == "ska")

    # Data

    def _by_example(self, by_band: Tensor) -> Tensor:
        return by_band.reshape(-1, self.spectra, *by_band.shape[2:])

    def _band_numbers(self, power: Tensor) -> Tensor:
        return self._by_example(torch.arange(_BANDS, device=power.device).expand(len(power), -1))

    def examples(self, rows: Batch, draws: Draws) -> Batch:
        power, band = rows["power"], self._band_numbers(rows["power"])
        examples = {
            "x": self._by_example(power),
            "y": self._by_example(rows["neutral_fraction"]),
            "band": band,
        }
        if self.options.noise != "none":
            # Carried with the examples, so that a step copies nothing to the device.
            examples["floor"] = power.new_tensor(noise.FLOOR_100H)[band, None]
            examples["fractional_error"] = power.new_tensor(noise.FRACTIONAL_ERROR)[band, None]
        return examples

    def batch(self, examples: Batch, draws: Draws) -> Batch:
        signal, level = examples["x"], None
        if self.options.noise != "none":
            level = noise.draw_level(self.options.noise, self.options.hours, draws)
            signal = signal + noise.scatter(
                signal, level * examples["floor"], examples["fractional_error"], draws
            )
        x = self._with_labels(signal, examples["band"], level)
        return super().batch({"x": x, "y": examples["y"], "band": examples["band"]}, draws)

    def _with_labels(self, signal: Tensor, band: Tensor, level: Tensor | None) -> Tensor:
        labels = []
        if self.options.bands == "labelled":
            labels.append((band == torch.arange(_BANDS, device=band.device))[..., None, None])
        if self.options.noise == "ska" and level is not None:
            labels.append((level / noise.middle_level("ska")).log())
        maps = [label.expand(-1, -1, *signal.shape[2:]) for label in labels]
        return torch.cat([signal, *maps], dim=1) if maps else signal

    def new_scale(self) -> SpectrumScale:
        return SpectrumScale(self.spectra, levelled=self.options.noise == "ska")

    def fit_scale(self, scale: SpectrumScale, batch: Batch) -> None:
        by_band = noise.middle_level(self.options.noise) * noise.FLOOR_100H * noise.FRACTIONAL_ERROR
        noise_std = by_band[:, None] if self.spectra > 1 else by_band.mean(axis=0)
        scale.fit(batch["x"], batch["x"].new_tensor(_SOFTENING_SIGMAS * noise_std))

    # Evaluation

    def _estimates(self, prediction: Tensor, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Predicted x_HI, true x_HI and band, flat."""
        estimate, truth = self.point(prediction)[:, : self.spectra], batch["y"][:, : self.spectra]
        return estimate.flatten(), truth.flatten(), batch["band"].flatten()

    def scores(self, prediction: Tensor, batch: Batch) -> dict[str, float]:
        """Of x_HI, pooled and by band."""
        estimate, truth, band = self._estimates(prediction, batch)
        scores = regression_metrics(estimate, truth)
        for index, key in enumerate(bands.KEYS):
            own = regression_metrics(estimate[band == index], truth[band == index])
            scores |= {f"{name}_{key}": value for name, value in own.items()}
        return scores

    def science_figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        from hpcml.reionization import figures  # Matplotlib is slow to import, and training never needs it.

        results = [values.numpy() for values in self._estimates(prediction, batch)]
        caption = "Power spectra of one light cone"
        if self.options.noise != "none":
            caption += ", less the noise floor (grey cells are negative)"
        return {
            "Predicted against true neutral fraction": figures.predicted_against_true(*results),
            caption: figures.example_spectra(batch["x"][:, : self.spectra].flatten(0, 1).numpy(), *results),
        }

    # Users' own inputs

    def read(self, files: Sequence[Path], conditions: Any) -> Iterator[Spectra]:
        return read_blocks(files, self.block_size(conditions))

    def block_size(self, conditions: Any) -> int:
        """How many observations of a large .npy to answer at once."""
        return 4096

    def prepare(
        self, committee: Committee, observed: Any, conditions: Conditions
    ) -> tuple[np.ndarray, Origin]:
        """The network's input, from spectra (N, 3, 10, 10) with their noise, or from files' Spectra."""
        spectra = Spectra.of(observed)
        signal, levels = map(torch.from_numpy, subtract_floor(spectra, conditions, self.options.noise))
        level = levels.repeat_interleave(_BANDS // self.spectra)[:, None, None, None]
        x = self._with_labels(self._by_example(signal), self._band_numbers(signal), level).numpy()
        # Every member has the same scale.
        scale: Any = next(iter(committee.models.values())).scale
        distance = Committee({"scale": scale}, committee.device, committee.batch_size).ask(_distance, x)
        by_band = distance.repeat(self.spectra).reshape(-1, _BANDS)
        return x, Origin(spectra.files, by_band, scale.distance_percentiles.cpu().numpy())


def _distance(scale: nn.Module, x: Tensor) -> Tensor:
    assert isinstance(scale, SpectrumScale)
    return scale.distance(x)
