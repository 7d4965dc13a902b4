"""`hpcml simulate forest STORE simulator=hydro`: long sightlines that wind through small boxes."""

import math
from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.ndimage import map_coordinates
from torch import from_numpy

from hpcml.forest.forward import optical_depth
from hpcml.forest.hydro.box import Box, Snapshot, linear_contrast
from hpcml.forest.hydro.thermal import History, neutral_hydrogen
from hpcml.forest.layout import PIXELS
from hpcml.forest.opacity import opacity_for
from hpcml.forest.simulation import GasOptions, GasSimulation
from hpcml.stores.schema import SPLITS

BOX_ROWS = 128
"""Sightlines through each box, which is a shard."""
COARSEST_MPC_H = 0.08
"""Larger cells would themselves smooth the gas more than pressure does."""


class HydroOptions(GasOptions):
    sightlines: int = Field(8 * BOX_ROWS, gt=0, multiple_of=BOX_ROWS)
    """Every 128 take a box of their own."""
    split: Literal["boxes", "test"] = "boxes"
    """`test` puts every row in the test split, for a store that only checks a model."""
    box_mpc_h: float = Field(5, ge=1)
    cells: Literal[32, 64, 128, 256] = 128
    """Along each side. The forest is best with cells of 0.04 Mpc/h or less."""
    reionization_redshift: float = Field(7.5, ge=5, le=15)
    heating: float = Field(1.3, ge=0.1, le=10)
    """A factor on the heat from photoionisation."""
    helium_heat_k: float = Field(7000, ge=0, le=50_000)
    """What the reionization of He II adds to all gas, around z = 3.35."""

    @model_validator(mode="after")
    def _boxes_are_enough_and_fine_enough(self) -> Self:
        if self.split == "boxes" and self.sightlines < (fewest := len(SPLITS) * BOX_ROWS):
            raise ValueError(f"each split needs a box: give sightlines={fewest} or more, or split=test")
        if self.box_mpc_h > (largest := COARSEST_MPC_H * self.cells):
            raise ValueError(f"cells={self.cells} resolve the forest only up to box_mpc_h={largest:g}")
        return self


class HydroSimulation(GasSimulation[HydroOptions]):
    options_type = HydroOptions

    def __init__(self, options: HydroOptions) -> None:
        # A sightline is periodic, yet never retraces itself, if its slope is odd over the crossings.
        crossings = PIXELS // options.cells
        self._slope = (crossings // 6 | 1) / crossings
        super().__init__(options, options.box_mpc_h * crossings * math.hypot(1, self._slope))

    @property
    def rows(self) -> int:
        return self.options.sightlines

    @property
    def shard_rows(self) -> int:
        return BOX_ROWS

    @property
    def processes_per_gpu(self) -> int:
        return 0

    def splits(self) -> Mapping[str, np.ndarray]:
        boxes = self.rows // BOX_ROWS
        held = max(1, boxes // 8)
        starts = (0, 0) if self.options.split == "test" else (boxes - 2 * held, boxes - held)
        return dict(zip(SPLITS, np.split(np.arange(self.rows), BOX_ROWS * np.array(starts)), strict=True))

    def generate(self, start: int, stop: int, device: str) -> Mapping[str, np.ndarray]:
        options = self.options
        rng = np.random.default_rng([options.seed, start])
        history = History(options.reionization_redshift, options.heating, options.helium_heat_k)
        box = Box(linear_contrast(options.cells, options.box_mpc_h, rng), options.box_mpc_h, history)
        snapshot = box.evolve(options.redshift)
        lines = np.stack([self.sightline(snapshot, rng) for _ in range(start, stop)], axis=1)
        density, temperature, velocity = lines
        neutral = neutral_hydrogen(density, temperature, options.redshift)
        tau = optical_depth(
            from_numpy(neutral), from_numpy(velocity), from_numpy(temperature), self.pixel_kms
        )
        tau_real = neutral * opacity_for(self.mean_flux, tau)
        return {"tau_real": tau_real, "velocity": velocity, "temperature": temperature, "density": density}

    def sightline(self, snapshot: Snapshot, rng: np.random.Generator) -> np.ndarray:
        """Density, temperature and velocity. It runs in a plane of cells, at a slant to one axis."""
        cells = self.options.cells
        along, across, _ = axes = rng.permutation(3).tolist()
        plane = rng.integers(cells)
        density, temperature, forward, sideways = (
            field.transpose(axes)[..., plane]
            for field in (*snapshot[:2], snapshot.velocity_kms[along], snapshot.velocity_kms[across])
        )
        velocity = (forward + self._slope * sideways) / math.hypot(1, self._slope)
        steps = np.arange(PIXELS)
        path = [steps % cells, (rng.uniform(0, cells) + self._slope * steps) % cells]
        # By splines, since straight lines between cells would blur them.
        line = np.stack(
            [
                map_coordinates(one, path, mode="grid-wrap")
                for one in (np.log(density), np.log(temperature), velocity)
            ]
        )
        np.exp(line[:2], out=line[:2])
        return line
