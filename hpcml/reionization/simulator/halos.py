"""Sheth–Tormen halo abundances, as the fraction of all mass that lies in each bin of `MASSES_MSUN`.

Any sum over halos is then a dot product, so one table serves every model of the sources.
"""

from functools import cache

import numpy as np
from scipy.special import binom

from hpcml.reionization.simulator import cosmology

_EDGES_MSUN = np.geomspace(1e6, 1e14, 97)
MASSES_MSUN = np.sqrt(_EDGES_MSUN[1:] * _EDGES_MSUN[:-1])

_COLLAPSE_DENSITY = 1.686
# The fits to Jenkins et al. (2001) that 21cmFAST uses, for the mass function and for the moving barrier.
_A, _P, _NORM = 0.73, 0.175, 0.353
_BARRIER_BETA, _BARRIER_ALPHA = 0.34, 0.81


@cache
def _variance_bins() -> tuple[np.ndarray, np.ndarray]:
    """σ² at the centre of each mass bin, and the bin's width in σ²."""
    return cosmology.variance(MASSES_MSUN), -np.diff(cosmology.variance(_EDGES_MSUN))


def mass_fractions(redshift: np.ndarray) -> np.ndarray:
    """Over the whole universe. Shape (redshifts, masses)."""
    variance, width = _variance_bins()
    peak = _A * (_COLLAPSE_DENSITY / cosmology.growth(redshift)[:, None]) ** 2 / variance
    return _NORM * (1 + peak**-_P) * np.sqrt(peak / (2 * np.pi)) * np.exp(-peak / 2) * width / variance


def conditional_mass_fractions(redshift: float, overdensity: np.ndarray, radius_mpc: float) -> np.ndarray:
    """Within spheres of a given overdensity (Sheth and Tormen 2002). Shape (overdensities, masses)."""
    variance, width = _variance_bins()
    growth = cosmology.growth(redshift)
    region_variance = cosmology.variance(cosmology.sphere_mass_msun(radius_mpc))
    fits_inside = variance > region_variance
    step = np.where(fits_inside, variance - region_variance, 1)

    flat_barrier = np.sqrt(_A) * _COLLAPSE_DENSITY / growth
    rise = _BARRIER_BETA * (variance / flat_barrier**2) ** _BARRIER_ALPHA
    taylor = sum(binom(_BARRIER_ALPHA, order) * (-step / variance) ** order for order in range(6))
    # Past the barrier the region is itself one halo and the formula turns negative, so stop just short.
    start = np.minimum(overdensity[:, None] / growth, 0.99 * flat_barrier)
    climb = flat_barrier * (1 + rise) - start
    crossing = (flat_barrier * (1 + rise * taylor) - start) * np.exp(-(climb**2) / (2 * step))
    return fits_inside * crossing * width / np.sqrt(2 * np.pi * step**3)
