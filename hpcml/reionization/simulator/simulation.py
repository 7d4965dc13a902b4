"""`hpcml simulate reionization`: 21-cm power spectra and neutral fractions, one light cone a row."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pydantic import Field

from hpcml.reionization import bands
from hpcml.reionization.simulator.density import Box, DensityFields
from hpcml.reionization.simulator.light_cone import DENSITY_REDSHIFT, LightCone, slice_redshifts
from hpcml.reionization.simulator.sources import Sources, draw_sources
from hpcml.reionization.simulator.spectrum import PowerSpectrum, Window
from hpcml.stores.schema import SPLITS, ArraySpec
from hpcml.stores.simulation import Simulation, SimulationOptions

PAPER_SPLIT = (12_000, 2_000, 1_945)


class ReionizationOptions(SimulationOptions):
    samples: int = Field(sum(PAPER_SPLIT), ge=16)
    """Light cones, each with its own density field and galaxies."""
    box_mpc: float = Field(256, ge=256)
    """Side of the periodic box. A smaller one would repeat itself within a band."""
    cells: int = Field(64, ge=8, le=512)
    """Along each side of the box."""
    max_radius_mpc: float = Field(15, gt=0, le=100)
    """The furthest that ionising photons travel."""
    window: Window = "hann"
    """The taper along frequency before the power spectrum is taken."""


class ReionizationSimulation(Simulation[ReionizationOptions]):
    options_type = ReionizationOptions

    def __init__(self, options: ReionizationOptions) -> None:
        super().__init__(options)
        self.box = Box(options.box_mpc, options.cells)
        self._simulators: dict[str, Simulator] = {}
        _estimators(self.box, options.window, "cpu")  # Refuses a grid with empty bins before work starts.

    @property
    def rows(self) -> int:
        return self.options.samples

    @property
    def shard_rows(self) -> int:
        return min(max(self.rows // 64, 16), 256)

    @property
    def arrays(self) -> Mapping[str, ArraySpec]:
        return {
            "power": ArraySpec(
                shape=bands.SHAPE, unit=bands.POWER_UNIT, description="21-cm power by band, k∥ and k⊥"
            ),
            "neutral_fraction": ArraySpec(
                shape=bands.SHAPE[:1], unit="", description="Volume-averaged x_HI of each band"
            ),
            "parameters": ArraySpec(
                shape=(len(Sources._fields),), unit="", description=", ".join(Sources._fields)
            ),
        }

    @property
    def attributes(self) -> Mapping[str, Any]:
        return {
            "bands_mhz": [list(edges) for edges in bands.EDGES_MHZ],
            "redshifts": bands.redshift(bands.CENTRES_MHZ).round(3).tolist(),
            "k_edges_h_mpc": bands.K_EDGES_H_MPC.tolist(),
        }

    def splits(self) -> Mapping[str, np.ndarray]:
        # Rows are independent draws, so consecutive blocks are already random splits.
        ends = np.cumsum(PAPER_SPLIT[:-1]) * self.rows // sum(PAPER_SPLIT)
        return dict(zip(SPLITS, np.split(np.arange(self.rows), ends), strict=True))

    def generate(self, start: int, stop: int, device: str) -> Mapping[str, np.ndarray]:
        if device not in self._simulators:
            self._simulators[device] = Simulator(self.box, self.options, device)
        simulate = self._simulators[device]
        samples = [simulate(np.random.default_rng([self.options.seed, row])) for row in range(start, stop)]
        return {name: np.stack([sample[name] for sample in samples]) for name in self.arrays}


class Simulator:
    """The stages from random numbers to one row, with their tables on a device."""

    def __init__(self, box: Box, options: ReionizationOptions, device: str) -> None:
        self.densities = DensityFields(box, DENSITY_REDSHIFT, device)
        self.light_cone = LightCone(box, options.max_radius_mpc, device)
        self.estimators = _estimators(box, options.window, device)

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        sources = draw_sources(rng)
        brightness_k, neutral_fraction = self.light_cone(self.densities.draw(rng), sources)
        power = [estimate(band) for estimate, band in zip(self.estimators, brightness_k, strict=True)]
        return {
            "power": torch.stack(power).cpu().numpy(),
            "neutral_fraction": neutral_fraction.cpu().numpy(),
            "parameters": np.array(sources, dtype=np.float32),
        }


def _estimators(box: Box, window: Window, device: str) -> list[PowerSpectrum]:
    return [
        PowerSpectrum(len(redshifts), box.cells, box.cell_mpc, window, device)
        for redshifts in slice_redshifts(box.cell_mpc)
    ]
