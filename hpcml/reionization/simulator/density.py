"""A periodic box, and random density fields in it."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hpcml.reionization.simulator import cosmology


@dataclass(frozen=True)
class Box:
    side_mpc: float
    cells: int
    """Along each side."""

    @property
    def cell_mpc(self) -> float:
        return self.side_mpc / self.cells

    @property
    def cell_radius_mpc(self) -> float:
        """Of the sphere with a cell's volume."""
        return (4 * math.pi / 3) ** (-1 / 3) * self.cell_mpc

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.cells, self.cells, self.cells)

    def wavenumbers_per_mpc(self) -> np.ndarray:
        """|k| of each mode, laid out as `rfftn` returns them."""
        full = 2 * np.pi * np.fft.fftfreq(self.cells, self.cell_mpc)
        half = 2 * np.pi * np.fft.rfftfreq(self.cells, self.cell_mpc)
        return np.sqrt(full[:, None, None] ** 2 + full[:, None] ** 2 + half**2)


class DensityFields:
    """Lognormal overdensities δ at one redshift: linear on large scales, and never below -1."""

    def __init__(self, box: Box, redshift: float, device: str) -> None:
        k = box.wavenumbers_per_mpc()
        power_mpc3 = cosmology.growth(redshift) ** 2 * cosmology.linear_power_mpc3(k)
        self.box = box
        self.amplitude = torch.tensor(
            np.sqrt(power_mpc3 / box.cell_mpc**3), dtype=torch.float32, device=device
        )

    def draw(self, rng: np.random.Generator) -> Tensor:
        """Shape (cells, cells, cells). NumPy makes the white noise, so it is the same on any device."""
        white = torch.from_numpy(rng.standard_normal(self.box.shape, dtype=np.float32))
        modes = torch.fft.rfftn(white.to(self.amplitude.device)) * self.amplitude
        density = torch.fft.irfftn(modes, self.box.shape).exp_()
        return density.div_(density.mean()).sub_(1)
