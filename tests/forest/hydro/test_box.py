import numpy as np
import pytest

from hpcml.forest import cosmology
from hpcml.forest.hydro.box import FIRST_REDSHIFT, Box, linear_contrast
from hpcml.forest.hydro.thermal import History, neutral_hydrogen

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
    longest = (k > 0) & (k < 1.3)
    np.testing.assert_allclose(power[longest], cosmology.linear_power(k[longest], FIRST_REDSHIFT), rtol=0.01)


def test_gas_settles_on_the_usual_relation_unless_helium_heats_it():
    contrast = linear_contrast(32, 2.5, np.random.default_rng(0))
    settled, heated = (Box(contrast, 2.5, USUAL._replace(helium_heat_k=k)).evolve(3) for k in (0, 7000))
    assert settled.density.mean() == pytest.approx(1, abs=1e-4)
    (t0_k, gamma), (heated_t0_k, heated_gamma) = power_law(settled), power_law(heated)
    assert 7000 < t0_k < 11_000
    assert 1.5 < gamma < 1.62
    assert 3000 < heated_t0_k - t0_k < 6000
    assert heated_gamma < gamma - 0.1


def after(history, density, temperature_k, redshifts=(3.05, 3), seconds=1e15, steps=1):
    temperature_k = np.float32(temperature_k)
    for _ in range(steps):
        history._replace(helium_heat_k=0).step(
            np.float32(density), temperature_k, *redshifts, seconds / steps
        )
    return temperature_k


def test_dense_gas_cools_in_one_long_step_as_in_many_short_ones():
    density, temperature_k = [0.1, 100, 1000], [2e5, 1e5, 1e5]
    cooled = after(USUAL, density, temperature_k)
    assert cooled == pytest.approx(after(USUAL, density, temperature_k, steps=300), rel=0.05)
    assert cooled[0] == pytest.approx(2e5, rel=0.01)
    assert cooled[2] < 3e4


def test_gas_is_heated_from_reionization_on_and_as_strongly_as_asked():
    assert after(USUAL, [1], [50], (8, 7.6)) == 50
    assert after(USUAL._replace(reionization_redshift=7.8), [1, 1], [50, 3e4], (8, 7.6)).tolist() == [
        2e4,
        3e4,
    ]
    weak, usual, strong = (after(USUAL._replace(heating=h), [1], [1e4]).item() for h in (1, 2, 3))
    assert strong - usual == pytest.approx(usual - weak, rel=0.01)
    assert usual - weak == pytest.approx(215, rel=0.05)


def test_mean_gas_has_the_usual_neutral_fraction_and_collisions_lower_that_of_hot_dense_gas():
    mean, dense, shocked = neutral_hydrogen(np.array([1, 100, 100]), np.array([1e4, 1e4, 3e5]), 3)
    assert mean == pytest.approx(7e-6, rel=0.05)
    assert dense == pytest.approx(100**2 * mean, rel=0.01)
    assert shocked < 0.1 * dense * 30**-0.7
