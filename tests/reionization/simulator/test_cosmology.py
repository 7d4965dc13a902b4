"""Cosmology and halo abundances, against Colossus."""

import numpy as np
import pytest
from colossus.cosmology.cosmology import Cosmology
from colossus.lss.mass_function import modelSheth99

from hpcml.reionization.simulator import cosmology, halos
from hpcml.reionization.simulator.cosmology import HUBBLE


@pytest.fixture(scope="module")
def colossus():
    planck = {"H0": 67.66, "Om0": 0.30966, "Ob0": 0.04897, "sigma8": 0.8102, "ns": 0.9665}
    return Cosmology(name="planck", relspecies=False, persistence="", **planck)


def test_growth_and_distance_match_colossus(colossus):
    redshift = np.array([0.5, 6.2, 8.5])
    assert cosmology.growth(redshift) == pytest.approx(colossus.growthFactor(redshift), rel=1e-3)
    assert cosmology.distance_mpc(redshift) * HUBBLE == pytest.approx(
        colossus.comovingDistance(0.0, redshift), rel=1e-4
    )


def test_linear_power_and_variance_match_another_fit_to_the_transfer_function(colossus):
    k_h_mpc, radius_mpc = np.geomspace(0.02, 2, 9), np.geomspace(0.05, 20, 9)
    power = colossus.matterPowerSpectrum(k_h_mpc, model="eisenstein98_zb")
    assert cosmology.linear_power_mpc3(k_h_mpc * HUBBLE) * HUBBLE**3 == pytest.approx(power, rel=0.05)
    sigma = np.sqrt(cosmology.variance(cosmology.sphere_mass_msun(radius_mpc)))
    assert sigma == pytest.approx(colossus.sigma(radius_mpc * HUBBLE, 0.0), rel=0.02)


def test_halo_abundance_today_is_near_the_original_sheth_tormen_fit():
    sigma = np.sqrt(cosmology.variance(halos.MASSES_MSUN))
    expected = modelSheth99(sigma, 0.0, deltac_args={"corrections": False}) * -np.gradient(np.log(sigma))
    assert halos.mass_fractions(np.zeros(1))[0] == pytest.approx(expected, rel=0.2)


def test_conditional_halos_average_over_regions_to_about_the_global_abundance():
    redshift, radius_mpc = 7.0, 8.0
    sigma = cosmology.growth(redshift) * np.sqrt(cosmology.variance(cosmology.sphere_mass_msun(radius_mpc)))
    nodes, weights = np.polynomial.hermite_e.hermegauss(21)
    average = weights / weights.sum() @ halos.conditional_mass_fractions(redshift, sigma * nodes, radius_mpc)
    galaxies = (halos.MASSES_MSUN > 1e8) & (halos.MASSES_MSUN < 1e11)
    assert average[galaxies] == pytest.approx(
        halos.mass_fractions(np.array([redshift]))[0, galaxies], rel=0.25
    )


def test_no_halo_outweighs_its_region():
    fractions = halos.conditional_mass_fractions(7.0, np.array([-1.0, 0.0, 5.0]), 1.0)
    assert (fractions >= 0).all()
    assert not fractions[:, cosmology.sphere_mass_msun(1.0) < halos.MASSES_MSUN].any()
