import math

import numpy as np
import pytest
import torch
from colossus.cosmology.cosmology import Cosmology

from hpcml.engine.draws import Draws
from hpcml.forest import cosmology, gas, modes
from hpcml.forest.layout import BOX_MPC_H, PIXEL_MPC_H, PIXELS


@pytest.mark.parametrize(("redshift", "pixel_kms"), [(3, 10.45), (2.5, 9.87), (2, 9.29)])
def test_pixels_have_the_sizes_of_the_papers_table_1(redshift, pixel_kms):
    assert cosmology.hubble_flow(redshift) * PIXEL_MPC_H == pytest.approx(pixel_kms, abs=0.005)


def test_linear_power_agrees_with_colossus():
    reference = Cosmology(
        "paper", H0=70.2, Om0=0.275, Ob0=0.046, sigma8=0.82, ns=0.968, relspecies=False, persistence=""
    )
    k = np.geomspace(0.01, 30, 10)
    expected = reference.matterPowerSpectrum(k, 3.0, model="eisenstein98")
    np.testing.assert_allclose(cosmology.linear_power(k, 3), expected, rtol=0.01)


def test_long_and_short_waves_add_up_to_an_isotropic_field_of_the_right_variance():
    def power(k):
        return np.exp(-((k / 2) ** 2))

    volume = modes.volume_modes(power, cells=32, seed=0, device="cpu").flatten(0, 1)
    linear = modes.LineSpectrum(power, modes.K_SPLIT).sample(Draws.of(torch.arange(len(volume))))
    linear[..., : volume.shape[-1]] += volume
    along, across = torch.fft.irfft(linear, norm="forward").unbind(1)

    # Over a sphere, μ⁴ averages to 1/5 and (1 − μ²)² to 8/15.
    variance = math.pi**-1.5
    measured = [float(field.var()) for field in (along + across, along, across)]
    assert measured == pytest.approx([variance, variance / 5, variance * 8 / 15], rel=0.02)
    assert modes.LineSpectrum(power, 0).sigma_across ** 2 == pytest.approx(variance * 8 / 15, rel=0.01)


def plane_wave(amplitude):
    """Compression along the line alone, with its first peak at pixel 0 and the next at 256."""
    linear = torch.zeros(1, 2, PIXELS // 2 + 1, dtype=torch.complex64)
    linear[0, 0, 16] = amplitude / 2
    density, displacement = gas.evolve(linear, sigma_across=1e-3, pressure_mpc_h=0.06)
    return density[0], displacement[0]


def test_a_weak_wave_follows_linear_theory_and_gas_falls_towards_its_peaks():
    density, displacement = plane_wave(0.01)
    k = 16 * math.tau / BOX_MPC_H
    phase = k * PIXEL_MPC_H * torch.arange(PIXELS)
    torch.testing.assert_close(density - 1, 0.01 * phase.cos(), rtol=0, atol=2e-4)
    torch.testing.assert_close(displacement * k, -0.01 * phase.sin(), rtol=0, atol=2e-4)


def test_a_collapsed_wave_keeps_its_mass_in_one_wall():
    density, _ = plane_wave(2.0)
    assert float(density.mean()) == pytest.approx(1, abs=1e-4)
    assert float(density[128]) == pytest.approx(1 / 3, rel=0.01)
    # Streams that crossed would leave two caustics, one on each side of the centre.
    assert density[:128].argmax() == 0
    assert density[0] > 10 * density[4:128].max()
