"""Excursion-set ionisation, as in 21cmFAST, of slices of a box that each have their own redshift.

A cell is ionised if a sphere of any radius around it holds more ionising photons than baryons. Photons
rise with the sphere's density, so that is a threshold on the smoothed density for each radius and
redshift. Redshift enters only through the thresholds: one pass over radii makes a whole light cone.
"""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from hpcml.reionization.simulator import cosmology, halos
from hpcml.reionization.simulator.density import Box

_RADIUS_STEP = 1.1
SHARP_K_RADIUS = (9 * math.pi / 2) ** (-1 / 3)
"""A sharp cut at k = 1 / (this × R) encloses the volume of a sphere of radius R."""

# Photons are tabulated at these overdensities, and at redshifts no further apart than this.
_DENSITY_LOW, _DENSITY_STEP, _DENSITY_NODES = -1.0, 0.02, 136
_REDSHIFT_STEP = 0.4


def radii_mpc(box: Box, max_radius_mpc: float) -> np.ndarray:
    """The radii of the spheres, from that of one cell upwards."""
    smallest = box.cell_radius_mpc
    steps = max(0, math.floor(math.log(max_radius_mpc / smallest, _RADIUS_STEP)))
    return smallest * _RADIUS_STEP ** np.arange(steps + 1)


class ExcursionSet:
    """Slice i is the plane `planes[i]` along the box's first axis, seen at `redshifts[i]`.

    Densities are given at `density_redshift` and grow linearly from there. All planes at that one
    redshift make a coeval box.
    """

    def __init__(
        self,
        box: Box,
        planes: np.ndarray,
        redshifts: np.ndarray,
        density_redshift: float,
        max_radius_mpc: float,
        device: str,
    ) -> None:
        tensor = partial(torch.tensor, dtype=torch.float32, device=device)
        radii = radii_mpc(box, max_radius_mpc)
        nodes = np.linspace(
            redshifts.min(), redshifts.max(), 1 + math.ceil(np.ptp(redshifts) / _REDSHIFT_STEP)
        )
        density = _DENSITY_LOW + _DENSITY_STEP * np.arange(_DENSITY_NODES)
        grown = np.maximum(
            np.outer(cosmology.growth(nodes) / cosmology.growth(density_redshift), density), -1
        )
        local_halos = [
            [
                halos.conditional_mass_fractions(z, delta, radius)
                for z, delta in zip(nodes, grown, strict=True)
            ]
            for radius in radii
        ]
        k = box.wavenumbers_per_mpc()

        self.box = box
        self.planes = torch.tensor(planes, device=device)
        self.filters = [torch.tensor(SHARP_K_RADIUS * k * radius <= 1, device=device) for radius in radii[1:]]
        # The floor keeps products out of float32's subnormal range, where a CPU is many times slower.
        self.local_halos = tensor(np.maximum(local_halos, 1e-20))  # (radii, nodes, densities, masses)
        self.global_halos = tensor(halos.mass_fractions(redshifts))  # (slices, masses)
        self.nodes_to_slices = tensor(
            np.transpose([np.interp(redshifts, nodes, one) for one in np.eye(len(nodes))])
        )

    def neutral_fraction(self, overdensity: Tensor, efficiency: np.ndarray) -> Tensor:
        """x_HI of shape (slices, cells, cells), from the box's δ and from ζ at `halos.MASSES_MSUN`."""
        zeta = torch.tensor(np.maximum(efficiency, 1e-12), dtype=torch.float32, device=overdensity.device)
        local_photons, log_budget = self.local_halos @ zeta, (self.global_halos @ zeta).log()

        # A cell that no sphere ionises is partly ionised by its own galaxies.
        log_photons = self._log_photons(local_photons[0], overdensity, log_budget)
        neutral = self._at_cells(log_photons, overdensity).exp_().neg_().add_(1).clamp_(min=0)

        modes = torch.fft.rfftn(overdensity)
        slices = torch.empty_like(neutral)
        for keep, photons in zip(self.filters, local_photons[1:], strict=True):
            smoothed = torch.fft.irfftn(modes * keep, self.box.shape)
            threshold = _threshold(self._log_photons(photons, smoothed, log_budget))
            torch.index_select(smoothed, 0, self.planes, out=slices)
            neutral *= slices.le_(threshold[:, None, None])
        return neutral

    def _log_photons(self, photons: Tensor, overdensity: Tensor, log_budget: Tensor) -> Tensor:
        """ln(ζ f_coll) by (slice, density), scaled so that its mean over the box is the global value."""
        low = _DENSITY_LOW - _DENSITY_STEP / 2
        high = low + _DENSITY_STEP * _DENSITY_NODES
        volume = torch.histc(overdensity, _DENSITY_NODES, low, high) / overdensity.numel()
        # The histogram leaves out peaks beyond the table, which have the value at its end.
        mean = photons @ volume + photons[:, -1] * (1 - volume.sum())
        return self.nodes_to_slices @ (photons / mean[:, None]).log() + log_budget[:, None]

    def _at_cells(self, table: Tensor, overdensity: Tensor) -> Tensor:
        """Interpolate a table by (slice, density) to each cell of each slice."""
        position = ((overdensity - _DENSITY_LOW) / _DENSITY_STEP).clamp_(0, _DENSITY_NODES - 1.001).flatten(1)
        below = position.long()[self.planes]
        values = (
            table.diff().gather(1, below).mul_(position.frac_()[self.planes]).add_(table.gather(1, below))
        )
        return values.unflatten(1, self.box.shape[1:])


def _threshold(log_photons: Tensor) -> Tensor:
    """The lowest overdensity at which each row of a table by (slice, density) reaches one photon a baryon."""
    reached, first = (log_photons >= 0).max(dim=1, keepdim=True)
    before, after = log_photons.gather(1, (first - 1).clamp(min=0)), log_photons.gather(1, first)
    position = torch.where(first > 0, first - after / (after - before), -torch.inf)
    return torch.where(reached, _DENSITY_LOW + _DENSITY_STEP * position, torch.inf).squeeze(1)
