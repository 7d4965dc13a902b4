"""From evenly spaced spectra to the network's input, and from its points back to their pixels."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from hpcml.engine.draws import Draws
from hpcml.engine.task import Batch
from hpcml.forest.general import grid
from hpcml.forest.general.instrument import filtered_noise

WRAP_PIXELS = 512
"""The most by which a periodic sightline is continued at each end."""


@dataclass(frozen=True)
class Regridding:
    """For spectra of shape (spectra, `length`)."""

    length: int
    pixel_kms: float
    periodic: bool

    def inputs(
        self,
        flux: Tensor,
        noise: Tensor,
        good: Tensor,
        redshift: float,
        resolution_kms: float = 0,
        contaminated: bool = False,
    ) -> Batch:
        """`noise` is each pixel's σ. Where a pixel is not `good`, its flux and noise must bridge the gap."""
        cutoff = grid.cutoff_s_km(torch.full_like(flux[:, :1], self.pixel_kms))
        pixels = torch.arange(grid.whole_cells(self._span), device=flux.device)
        positions = self._positions(pixels).expand(len(flux), -1)

        def resampled(values: Tensor, band: Tensor | None = None) -> Tensor:
            # Mirrored, a spectrum that is not periodic has no jump to ring.
            values = values if self.periodic else torch.cat([values, values.flip(1)], dim=1)
            length = values.shape[1]
            k = grid.frequencies(length, flux.device) / self.pixel_kms
            if band is None:  # A mean over one of the network's pixels, which keeps a variance positive.
                sigma = 0.4 * grid.GRID_KMS / self.pixel_kms
                diffusion = grid.gaussian(2 * (k * self.pixel_kms / 2).sin(), sigma)
                return grid.sample(torch.fft.irfft(torch.fft.rfft(values) * diffusion, length), positions)
            points = 2 ** math.ceil(math.log2(3 * length * self.pixel_kms / grid.GRID_KMS))
            return grid.sample_spectrum(
                torch.fft.rfft(values) * grid.passband(k, band), length, positions, points
            )

        variance = resampled(noise.square()).relu() * (self.pixel_kms / grid.GRID_KMS)
        missing = (grid.NOISES[0] ** 2 - variance).relu()
        # The same for every spectrum, so that no answer depends on the others in its batch.
        floor = filtered_noise(Draws.of(pixels[:1], "floor"), len(pixels), cutoff[:1])
        return {
            "flux": resampled(flux, cutoff) + missing.sqrt() * floor,
            "noise": (variance + missing).sqrt(),
            "good": (resampled(good.float()) > 0.7) & (pixels < self._span),
            "redshift": torch.full_like(cutoff, redshift),
            "resolution_kms": torch.full_like(cutoff, resolution_kms),
            "cutoff_s_km": cutoff,
            "contaminated": torch.full_like(cutoff, contaminated, dtype=torch.bool),
        }

    def point_positions(self, device: torch.device) -> Tensor:
        """Where the network answers, in the spectra's pixels."""
        return self._positions(grid.points(grid.whole_cells(self._span), device))

    def at_pixels(self, values: Tensor) -> Tensor:
        """Interpolate from the network's points, along the last axis."""
        pixels = torch.arange(self.length, device=values.device) * (self.pixel_kms / grid.GRID_KMS)
        positions = (pixels + self._margin - (grid.STEP - 1) / 2) / grid.STEP + 1
        rows = functional.pad(values.reshape(-1, 1, values.shape[-1]), (1, 1), mode="replicate")[:, 0]
        return grid.sample(rows, positions.expand(len(rows), -1)).reshape(*values.shape[:-1], -1)

    @property
    def _margin(self) -> int:
        """A quarter, if that is enough: the network takes what it sees twice for new evidence."""
        span_kms = self.length * self.pixel_kms
        margin_kms = max(span_kms / 4, (grid.SHORTEST_KMS - span_kms) / 2)
        return min(WRAP_PIXELS, int(margin_kms / grid.GRID_KMS)) * self.periodic

    @property
    def _span(self) -> float:
        return self.length * self.pixel_kms / grid.GRID_KMS + 2 * self._margin

    def _positions(self, pixels: Tensor) -> Tensor:
        return (pixels - self._margin) * (grid.GRID_KMS / self.pixel_kms)
