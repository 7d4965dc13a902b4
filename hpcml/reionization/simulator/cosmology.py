"""Flat ΛCDM with Planck 2018 values, and its linear density field. Lengths are comoving Mpc, without h."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

HUBBLE = 0.6766
OMEGA_MATTER = 0.30966
OMEGA_BARYON = 0.04897
SIGMA_8 = 0.8102
SPECTRAL_INDEX = 0.9665
CMB_TEMPERATURE_K = 2.7255

MATTER_DENSITY_MSUN_MPC3 = 2.77537e11 * OMEGA_MATTER * HUBBLE**2
_HUBBLE_DISTANCE_MPC = 2997.92458 / HUBBLE


def _expansion_rate(redshift: ArrayLike) -> np.ndarray:
    """H(z) / H₀."""
    return np.sqrt(OMEGA_MATTER * np.add(1, redshift) ** 3 + 1 - OMEGA_MATTER)


def distance_mpc(redshift: ArrayLike) -> np.ndarray:
    """Comoving distance."""
    nodes, weights = np.polynomial.legendre.leggauss(32)
    half = np.asarray(redshift)[..., None] / 2
    return _HUBBLE_DISTANCE_MPC * (half * weights / _expansion_rate(half * (1 + nodes))).sum(-1)


def growth(redshift: ArrayLike) -> np.ndarray:
    """Linear growth factor, 1 today: D ∝ H ∫ da / (aH)³."""
    nodes, weights = np.polynomial.legendre.leggauss(32)

    def unnormalised(redshift: ArrayLike) -> np.ndarray:
        half = 0.5 / np.add(1, redshift)[..., None]
        scale = half * (1 + nodes)
        integrand = (scale * _expansion_rate(1 / scale - 1)) ** -3
        return _expansion_rate(redshift) * (half * weights * integrand).sum(-1)

    return unnormalised(redshift) / unnormalised(0.0)


def linear_power_mpc3(k_per_mpc: np.ndarray) -> np.ndarray:
    """The linear matter power spectrum today."""
    return _amplitude() * _power_shape(k_per_mpc)


def variance(mass_msun: np.ndarray) -> np.ndarray:
    """σ²(M): the variance today of the linear density in spheres that hold this mass."""
    return _amplitude() * _variance_shape(np.cbrt(mass_msun / sphere_mass_msun(1.0)))


def sphere_mass_msun(radius_mpc: ArrayLike) -> np.ndarray:
    return 4 / 3 * np.pi * MATTER_DENSITY_MSUN_MPC3 * np.power(radius_mpc, 3)


@cache
def _amplitude() -> float:
    return SIGMA_8**2 / float(_variance_shape(np.array(8 / HUBBLE)))


def _variance_shape(radius_mpc: np.ndarray) -> np.ndarray:
    # One grid in kR for every radius makes the result smooth enough in R to differentiate.
    x = np.geomspace(1e-4, 200, 1000)
    top_hat = 3 * (np.sin(x) - x * np.cos(x)) / x**3
    k = x / radius_mpc[..., None]
    return np.trapezoid(k**3 * _power_shape(k) * top_hat**2, np.log(x)) / (2 * np.pi**2)


def _power_shape(k_per_mpc: np.ndarray) -> np.ndarray:
    """kⁿ T²(k), by Eisenstein and Hu (1999) without neutrinos.

    This is 21cmFAST's choice, and the choice matters: their 1998 fit puts σ(M) 1.3% higher for dwarf
    galaxies, whose abundance at these redshifts is exponential in it.
    """
    matter, baryon = OMEGA_MATTER * HUBBLE**2, OMEGA_BARYON * HUBBLE**2
    fraction, theta = OMEGA_BARYON / OMEGA_MATTER, CMB_TEMPERATURE_K / 2.7
    z_equality = 2.5e4 * matter / theta**4
    b1, b2 = 0.313 * matter**-0.419 * (1 + 0.607 * matter**0.674), 0.238 * matter**0.223
    z_drag = 1291 * matter**0.251 / (1 + 0.659 * matter**0.828) * (1 + b1 * baryon**b2)
    y_drag = z_equality / (1 + z_drag)
    sound_horizon_mpc = 44.5 * np.log(9.83 / matter) / np.sqrt(1 + 10 * baryon**0.75)

    p = (5 - np.sqrt(25 - 24 * fraction)) / 4
    suppression = np.sqrt(
        (1 - fraction)
        * (1 - 0.4 * p)
        * (1 - 0.553 * fraction + 0.126 * fraction**3)
        * (1 + y_drag) ** -p
        * (1 + p / 2 * (1 + 1 / (7 * (3 - 4 * p))) / (1 + y_drag))
    )
    shape = matter * (suppression + (1 - suppression) / (1 + (0.43 * k_per_mpc * sound_horizon_mpc) ** 4))
    q = k_per_mpc * theta**2 / shape
    logarithm = np.log(np.e + 1.84 * suppression * q / (1 - 0.949 * fraction))
    transfer = logarithm / (logarithm + q**2 * (14.4 + 325 / (1 + 60.5 * q**1.11)))
    return k_per_mpc**SPECTRAL_INDEX * transfer**2
