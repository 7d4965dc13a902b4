"""Posteriors of the mean neutral fraction, from 21-cm power spectra."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.prediction import Committee, Table
from hpcml.engine.task import Batch
from hpcml.errors import InputError
from hpcml.reionization import bands
from hpcml.reionization.files import Spectra
from hpcml.reionization.observations import Conditions, Origin
from hpcml.reionization.scaling import SpectrumScale
from hpcml.reionization.simulator.sources import PRIOR_HIGH, PRIOR_LOW, Sources
from hpcml.reionization.spectra import SpectraOptions, SpectraTask
from hpcml.stores.schema import Schema
from hpcml.tasks.posterior.base import (
    DEFAULT_DRAWS,
    DRAWS_IN_A_BLOCK,
    MOST_DRAWS,
    PosteriorOptions,
    PosteriorTask,
)
from hpcml.tasks.posterior.model import Bounds
from hpcml.tasks.posterior.result import Posterior

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CUBE_CELLS = 100
_CUBE_DRAWS = 400_000
_NAMES = tuple(f"x_HI, {name}" for name in bands.NAMES)


class HistoryOptions(PosteriorOptions, SpectraOptions):
    sources: bool = False
    """Whether the posterior is over the six parameters of the galaxies too."""


class HistoryConditions(Conditions):
    draws: int | None = Field(None, ge=100, le=MOST_DRAWS)
    """From each posterior. By default 4,000; or 400,000 for a lone observation, to fill its cube."""


@dataclass(frozen=True, kw_only=True)
class History(Posterior):
    """x_HI in the three bands. Any parameters of the galaxies follow."""

    origin: Origin

    formats: ClassVar[Sequence[str]] = (".fits",)

    def table(self) -> Table:
        columns = {"x_HI": self.mean, **self.widths()}
        return self.origin.table({name: values[:, : len(_NAMES)] for name, values in columns.items()})

    def arrays(self) -> dict[str, np.ndarray]:
        return super().arrays() | {"distance": self.origin.distance}

    def cube(self, observation: int = 0) -> np.ndarray:
        """The challenge's submission: the probability in each of 100³ cells, with 151 MHz on axis 0."""
        cells = np.minimum(self.samples[observation, :, : len(_NAMES)] * CUBE_CELLS, CUBE_CELLS - 1).astype(
            int
        )
        cube = np.zeros((CUBE_CELLS,) * len(_NAMES))
        np.add.at(cube, tuple(cells.T), 1 / len(cells))
        return cube

    def file(self, suffix: str) -> bytes:
        from astropy.io import fits

        image, content = fits.PrimaryHDU(self.cube()), io.BytesIO()
        for axis, name in enumerate(reversed(_NAMES), start=1):  # FITS counts axes from NumPy's last.
            grid = {"CTYPE": name, "CRPIX": 1, "CRVAL": 0.5 / CUBE_CELLS, "CDELT": 1 / CUBE_CELLS}
            image.header.update({f"{key}{axis}": value for key, value in grid.items()})
        image.writeto(content)
        return content.getvalue()


class HistoryPosteriorTask(SpectraTask[HistoryOptions], PosteriorTask[HistoryOptions]):
    options_type = HistoryOptions
    conditions_type = HistoryConditions

    def __init__(self, options: HistoryOptions, schema: Schema) -> None:
        super().__init__(options, schema)
        if options.sources:
            if "parameters" not in schema.arrays or schema.arrays["parameters"].shape != (len(PRIOR_LOW),):
                raise InputError(
                    f"task.sources=true needs an array 'parameters' of {', '.join(Sources._fields)}"
                )
            self.arrays = (*self.arrays, "parameters")

    @property
    def names(self) -> Sequence[str]:
        return [*(_NAMES if self.spectra > 1 else ["x_HI"]), *Sources._fields * self.options.sources]

    @property
    def bounds(self) -> Bounds:
        return [(0.0, 1.0)] * self.spectra + list(
            zip(PRIOR_LOW, PRIOR_HIGH, strict=True)
        ) * self.options.sources

    def examples(self, rows: Batch, draws: Draws) -> Batch:
        examples = super().examples(rows, draws)
        if self.options.sources:
            sources = rows["parameters"].repeat_interleave(len(_NAMES) // self.spectra, dim=0)
            examples["y"] = torch.cat([examples["y"], sources], dim=1)
        self.check_bounds(examples["y"])
        return examples

    def build_model(self, network: Callable[..., nn.Module]) -> nn.Module:
        summariser = network(maps=self.maps, outputs=self.options.summary)
        return self.assemble(self.new_scale(), summariser, (self.maps, *bands.SHAPE[1:]))

    def calibrate(self, model: nn.Module, batch: Batch) -> None:
        super().calibrate(model, batch)
        assert isinstance(model.scale, SpectrumScale)
        self.fit_scale(model.scale, batch)

    def metrics(self, prediction: Tensor, batch: Batch) -> dict[str, float]:
        keys = [*(bands.KEYS if self.spectra > 1 else ["x_HI"]), *self.names[self.spectra :]]
        return self.scores(prediction, batch) | self.calibration(prediction, batch, keys)

    def figures(self, prediction: Tensor, batch: Batch) -> dict[str, "Figure"]:
        return self.science_figures(prediction, batch) | self.posterior_figures(prediction, batch)

    def block_size(self, conditions: HistoryConditions) -> int:
        return max(1, DRAWS_IN_A_BLOCK // (conditions.draws or DEFAULT_DRAWS))

    def answer(self, committee: Committee, observed: Any, conditions: HistoryConditions) -> History:
        x, origin = self.prepare(committee, observed, conditions)
        default = _CUBE_DRAWS if Spectra.of(observed).total == 1 else DEFAULT_DRAWS
        draws = self.draw(committee, x, conditions.draws or default)
        names, notes = [*_NAMES, *self.names[self.spectra :]], origin.notes()
        if self.spectra == 1:
            # Each band has a posterior of its own. Side by side they are independent draws.
            by_band = draws.reshape(len(draws), -1, len(_NAMES), *draws.shape[2:]).transpose(0, 1, 3, 2, 4)
            draws = np.concatenate(
                [by_band[..., 0], by_band[..., 1:].reshape(*by_band.shape[:3], -1)], axis=3
            )
            names = [*_NAMES, *(f"{name}, {band}" for band in bands.NAMES for name in self.names[1:])]
        return History.from_draws(draws, names=names, origin=origin, notes=notes)
