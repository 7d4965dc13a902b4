"""The flat ΛCDM cosmology of the paper's simulation."""

import math

import numpy as np
from colossus.cosmology.power_spectrum import modelEisenstein98
from scipy.special import hyp2f1

HUBBLE = 0.702
OMEGA_MATTER = 0.275
OMEGA_BARYON = 0.046
SPECTRAL_INDEX = 0.968
SIGMA_8 = 0.82
CMB_K = 2.7255


def hubble_flow(redshift: float) -> float:
    """aH, in km/s for each comoving Mpc/h."""
    return 100 * math.sqrt(OMEGA_MATTER / _matter_fraction(redshift) * (1 + redshift))


def growth_rate(redshift: float) -> float:
    """f = d ln D / d ln a."""
    return _matter_fraction(redshift) ** 0.55


def linear_power(k_h_mpc: np.ndarray, redshift: float) -> np.ndarray:
    """Linear matter power in (Mpc/h)³, with the transfer function of Eisenstein and Hu (1998)."""
    k = np.geomspace(1e-4, 1e2, 2000)
    top_hat = 3 * (np.sin(8 * k) - 8 * k * np.cos(8 * k)) / (8 * k) ** 3
    variance_8 = np.trapezoid(k**3 * _power_shape(k) * top_hat**2, np.log(k)) / (2 * math.pi**2)
    return _power_shape(k_h_mpc) * (SIGMA_8 * _growth(redshift) / _growth(0)) ** 2 / variance_8


def _power_shape(k: np.ndarray) -> np.ndarray:
    # The bare function: colossus's Cosmology class keeps a cache in the user's home.
    return k**SPECTRAL_INDEX * modelEisenstein98(k, HUBBLE, OMEGA_MATTER, OMEGA_BARYON, CMB_K) ** 2


def _matter_fraction(redshift: float) -> float:
    matter = OMEGA_MATTER * (1 + redshift) ** 3
    return matter / (matter + 1 - OMEGA_MATTER)


def _growth(redshift: float) -> float:
    return hyp2f1(1 / 3, 1, 11 / 6, 1 - 1 / _matter_fraction(redshift)) / (1 + redshift)
