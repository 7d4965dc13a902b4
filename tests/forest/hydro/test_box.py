import numpy as np
import pytest

from hpcml.forest import cosmology
from hpcml.forest.hydro.box import FIRST_REDSHIFT, Box, linear_contrast
from hpcml.forest.hydro.thermal import History

USUAL = History(reionization_redshift=7.5, heating=1.3, helium_heat_k=7000)


def power_law(snapshot):
    """T₀ and γ, of the gas that has not been shocked."""
    log_density, log_temperature = np.log(snapshot.density), np.log(snapshot.temperature_k)
    low, mean = (np.median(log_temperature[abs(log_density - at) < 0.1]) for at in (-1, 0))
    return np.exp(mean), 1 + mean - low


def test_a_long_wave_grows_and_draws_gas_in_as_linear_theory_has_it():
    side_mpc_h, phase = 100, 2 * np.pi * np.arange(32) / 32
    contrast = np.broadcast_to(1e-3 * np.cos(phase), (32, 32, 32)).astype(np.float32)
    snapshot = Box(contrast, side_mpc_h, USUAL).evolve(3)
    k = np.array(2 * np.pi / side_mpc_h)
    grown = 1e-3 * np.sqrt(cosmology.linear_power(k, 3) / cosmology.linear_power(k, FIRST_REDSHIFT))
    infall = grown * cosmology.hubble_flow(3) * cosmology.growth_rate(3) / k
    np.testing.assert_allclose(snapshot.density[3, 4] - 1, grown * np.cos(phase), atol=0.05 * grown)
    np.testing.assert_allclose(snapshot.velocity_kms[2, 3, 4], -infall * np.sin(phase), atol=0.05 * infall)


def test_the_first_waves_have_the_linear_power():
    contrast = linear_contrast(64, 10, np.random.default_rng(0))
    k = np.linalg.norm(np.meshgrid(*[2 * np.pi * np.fft.fftfreq(64, 10 / 64)] * 3), axis=0)
    power, inside = abs(np.fft.fftn(contrast, norm="forward")) ** 2 * 10**3, (k > 0) & (k < 15)
    assert np.mean(power[inside] / cosmology.linear_power(k[inside], FIRST_REDSHIFT)) == pytest.approx(
        1, abs=0.03
    )


def test_gas_settles_on_the_usual_relation_unless_helium_heats_it():
    contrast = linear_contrast(32, 2.5, np.random.default_rng(0))
    settled, heated = (Box(contrast, 2.5, USUAL._replace(helium_heat_k=k)).evolve(3) for k in (0, 7000))
    assert settled.density.mean() == pytest.approx(1, abs=1e-4)
    (t0_k, gamma), (heated_t0_k, heated_gamma) = power_law(settled), power_law(heated)
    assert 7000 < t0_k < 11_000
    assert 1.5 < gamma < 1.62
    assert 3000 < heated_t0_k - t0_k < 6000
    assert heated_gamma < gamma - 0.1


def test_dense_hot_gas_cools_and_thin_gas_does_not():
    density, temperature_k = np.float32([0.1, 1000]), np.float32([2e5, 2e5])
    USUAL.step(density, temperature_k, 2.1, 2.0, seconds=5e15)
    assert temperature_k[0] == pytest.approx(2e5, rel=0.02)
    assert 1e4 < temperature_k[1] < 1e5
