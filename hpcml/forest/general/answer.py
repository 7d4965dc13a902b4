"""What a run says of users' spectra."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from hpcml.engine.prediction import Committee, Prediction, Table
from hpcml.forest.general.network import INTERVALS, MEDIAN, Estimate
from hpcml.forest.general.regridding import Regridding
from hpcml.forest.general.spectra import Spectra, runs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SURE = 0.9
"""A hot region is a stretch that is more likely hot than not, and somewhere this likely."""


@dataclass(frozen=True, kw_only=True)
class Temperatures(Prediction):
    """In K. `mean` is the median of the smoothed temperature at each pixel, averaged over members."""

    interval_68: np.ndarray
    """(spectra, 2, pixels): the lower and the upper limit."""
    interval_95: np.ndarray
    hot_probability: np.ndarray
    t0_k: np.ndarray
    """(spectra). The temperature at the mean density, outside hot and cool regions."""
    t0_interval_68: np.ndarray
    """(spectra, 2)."""
    t0_interval_95: np.ndarray
    spectra: Spectra
    """What the network was given."""

    @property
    def axis(self) -> tuple[str, np.ndarray]:
        """The name and values of the coordinate along the spectra."""
        if self.spectra.redshifts is not None:
            return "redshift", self.spectra.redshifts
        return "velocity_kms", np.arange(self.mean.shape[1]) * self.spectra.pixel_kms

    def table(self) -> Table:
        name, coordinate = self.axis
        columns = {
            "observation": np.arange(len(self.mean))[:, None],
            "redshift": np.array(self.spectra.redshift),
            name: coordinate,
            **self._fields(),
        }
        return {name: np.broadcast_to(values, self.mean.shape).ravel() for name, values in columns.items()}

    def arrays(self) -> dict[str, np.ndarray]:
        # Quasars' forests differ in length, so they are joined end to end.
        return self.table() if self.spectra.redshifts is not None else self._fields() | {"t0_k": self.t0_k}

    def summary(self) -> dict[str, Table]:
        t0 = {
            "observation": np.arange(len(self.mean)),
            "redshift": np.full(len(self.mean), self.spectra.redshift),
            "t0_k": self.t0_k,
            **_limits(self.t0_interval_68, self.t0_interval_95),
        }
        regions = self.hot_regions()
        return {"T0": t0} | ({"Hot regions": regions} if len(regions["observation"]) else {})

    def hot_regions(self) -> Table:
        """On a periodic sightline, one that crosses the end stops before it starts."""
        (name, coordinate), pixels = self.axis, self.mean.shape[1]
        regions = []
        for row, probability in enumerate(self.hot_probability):
            first = int(probability.argmin()) if self.spectra.periodic else 0
            for start, stop in runs(np.roll(probability, -first) > 0.5) + first:
                inside = np.arange(start, stop) % pixels
                if (peak := probability[inside].max()) >= SURE:
                    width_kms = len(inside) * self.spectra.pixel_kms
                    regions.append(
                        (row, *coordinate[inside[[0, -1]]], width_kms, self.mean[row, inside].max(), peak)
                    )
        names = (
            "observation",
            f"start_{name}",
            f"stop_{name}",
            "width_kms",
            "peak_temperature_k",
            "probability",
        )
        table = dict(zip(names, np.array(regions).reshape(-1, len(names)).T, strict=True))
        return table | {"observation": table["observation"].astype(int)}

    def figure(self) -> "Figure":
        from hpcml.forest.general import figures

        return figures.answer(self)

    def _fields(self) -> Table:
        return {
            "temperature_k": self.mean,
            **_limits(self.interval_68, self.interval_95),
            "hot_probability": self.hot_probability,
            "masked": (~self.spectra.good).astype(np.int8),
        }


def _limits(interval_68: np.ndarray, interval_95: np.ndarray) -> Table:
    return {
        f"{side}_{percent}_k": interval[:, index]
        for percent, interval in ((68, interval_68), (95, interval_95))
        for index, side in enumerate(("lower", "upper"))
    }


def answer(committee: Committee, spectra: Spectra) -> Temperatures:
    regridding = Regridding(spectra.flux.shape[1], spectra.pixel_kms, spectra.periodic)
    facts = spectra.redshift, spectra.resolution_kms, spectra.contaminated

    def question(model: nn.Module, flux: Tensor, noise: Tensor, good: Tensor) -> Tensor:
        return model(regridding.inputs(flux, noise, good, *facts)).packed()

    members = torch.from_numpy(committee.ask(question, spectra.flux, spectra.noise, spectra.good))
    medians = torch.stack([Estimate.unpacked(one).temperature_k[:, MEDIAN] for one in members])
    pooled = Estimate.unpacked(members.mean(0))
    intervals = {}
    for percent, limits in INTERVALS.items():
        intervals[f"interval_{percent}"] = regridding.at_pixels(pooled.temperature_k[:, limits]).numpy()
        intervals[f"t0_interval_{percent}"] = pooled.t0_k[:, limits].numpy()
    return Temperatures.of(
        regridding.at_pixels(medians).numpy(),
        hot_probability=regridding.at_pixels(pooled.hot_logit).sigmoid().numpy(),
        t0_k=pooled.t0_k[:, MEDIAN].numpy(),
        spectra=spectra,
        notes=spectra.notes,
        **intervals,
    )
