"""The 21-cm brightness along the three bands, each slice at its own redshift."""

import numpy as np
import torch
from torch import Tensor

from hpcml.reionization import bands
from hpcml.reionization.simulator import cosmology
from hpcml.reionization.simulator.cosmology import HUBBLE, OMEGA_BARYON, OMEGA_MATTER
from hpcml.reionization.simulator.density import Box
from hpcml.reionization.simulator.ionisation import ExcursionSet
from hpcml.reionization.simulator.sources import Sources

DENSITY_REDSHIFT = float(bands.redshift(bands.CENTRES_MHZ[1]))
"""Where a light cone takes its density field. Linear growth from there is about ±13% at the ends."""
MAX_VELOCITY_GRADIENT = 0.2
"""Over H, as in 21cmFAST: the brightness of thin gas diverges where infall matches the expansion."""


def neutral_brightness_k(redshift: np.ndarray) -> np.ndarray:
    """δT_b of neutral gas at the mean density, much hotter than the CMB."""
    baryons, matter = OMEGA_BARYON * HUBBLE**2, OMEGA_MATTER * HUBBLE**2
    return 0.027 * (baryons / 0.023) * np.sqrt(0.15 * (1 + redshift) / (10 * matter))


def slice_redshifts(cell_mpc: float) -> list[np.ndarray]:
    """For each band, the redshifts of slices one cell apart, in order of rising frequency."""
    result = []
    for low_mhz, high_mhz in bands.EDGES_MHZ:
        redshift = bands.redshift(np.linspace(low_mhz, high_mhz))
        depth_mpc = cosmology.distance_mpc(redshift[0]) - cosmology.distance_mpc(redshift)
        result.append(np.interp(np.arange(cell_mpc / 2, depth_mpc[-1], cell_mpc), depth_mpc, redshift))
    return result


class LightCone:
    """Three bands through one periodic box."""

    def __init__(self, box: Box, max_radius_mpc: float, device: str) -> None:
        by_band = slice_redshifts(box.cell_mpc)
        redshifts = np.concatenate(by_band)
        self.lengths = [len(band) for band in by_band]
        # A band is about as deep as the default box. Starting each a third of the way further round puts
        # different gas at its centre, so that the bands do not share their sample variance.
        starts = np.arange(len(by_band)) * box.cells // len(by_band)
        planes = np.concatenate([start + np.arange(n) for start, n in zip(starts, self.lengths, strict=True)])
        self.excursion_set = ExcursionSet(
            box, planes % box.cells, redshifts, DENSITY_REDSHIFT, max_radius_mpc, device
        )
        growth = cosmology.growth(redshifts) / cosmology.growth(DENSITY_REDSHIFT)
        by_slice = np.stack([growth, neutral_brightness_k(redshifts)])[..., None, None]
        self.growth, self.neutral_brightness_k = torch.tensor(by_slice, dtype=torch.float32, device=device)
        k_line = 2 * np.pi * np.fft.fftfreq(box.cells, box.cell_mpc)[:, None, None]
        mu_squared = (k_line / box.wavenumbers_per_mpc().clip(min=1e-9)) ** 2
        self.mu_squared = torch.tensor(mu_squared, dtype=torch.float32, device=device)

    def __call__(self, overdensity: Tensor, sources: Sources) -> tuple[tuple[Tensor, ...], Tensor]:
        """Each band's δT_b in kelvin, of shape (slices, cells, cells), and the bands' mean x_HI."""
        neutral = self.excursion_set.neutral_fraction(overdensity, sources.efficiency())
        density = overdensity[self.excursion_set.planes].mul_(self.growth).add_(1).clamp_(min=0)
        # In linear theory dv/dr / H = -μ² δ, with a growth rate that is 1 at these redshifts.
        infall = torch.fft.irfftn(torch.fft.rfftn(overdensity).mul_(self.mu_squared), overdensity.shape)
        infall = infall[self.excursion_set.planes].mul_(self.growth)
        density /= 1 - infall.clamp_(-MAX_VELOCITY_GRADIENT, MAX_VELOCITY_GRADIENT)
        brightness_k = density.mul_(neutral).mul_(self.neutral_brightness_k)
        means = torch.stack([band.mean() for band in neutral.split(self.lengths)])
        return brightness_k.split(self.lengths), means
