import numpy as np
import pytest
import torch

from hpcml.errors import InputError
from hpcml.reionization import bands
from hpcml.reionization.simulator import cosmology
from hpcml.reionization.simulator.cosmology import HUBBLE
from hpcml.reionization.simulator.density import Box, DensityFields
from hpcml.reionization.simulator.spectrum import PowerSpectrum


@pytest.mark.parametrize("window", ["hann", "none"])
def test_white_noise_has_its_variance_times_the_cell_volume(window):
    estimate = PowerSpectrum(67, 64, 4.0, window)
    fields = 5 + 2 * torch.randn(16, 67, 64, 64, generator=torch.Generator().manual_seed(0))
    power = torch.stack([estimate(field) for field in fields]).mean(0) / (2**2 * (4 * HUBBLE) ** 3)
    assert power.mean() == pytest.approx(1, abs=0.02)
    assert power.numpy() == pytest.approx(1, abs=0.4)


def test_a_plane_wave_lands_in_the_row_of_its_k_parallel_and_the_column_of_its_k_perpendicular():
    # The fundamental mode is 0.0363 h/Mpc, so these are at k∥ = 0.109 and k⊥ = 0.363.
    depth, y, x = torch.meshgrid(*[torch.arange(64) * 2 * np.pi / 64] * 3, indexing="ij")
    power = PowerSpectrum(64, 64, 4.0, "none")(torch.cos(3 * depth + 6 * y - 8 * x))
    assert (power > 1e-6 * power.max()).nonzero().tolist() == [[1, 6]]


def test_early_density_fields_have_the_linear_power_spectrum():
    fields, estimate = DensityFields(Box(256, 64), 30.0, "cpu"), PowerSpectrum(64, 64, 4.0, "none")
    rng = np.random.default_rng(0)
    power = np.mean([estimate(fields.draw(rng)).numpy() for _ in range(8)], axis=0)
    k_h_mpc = np.hypot(bands.K_CENTRES_H_MPC[:, None], bands.K_CENTRES_H_MPC)
    expected = cosmology.growth(30.0) ** 2 * cosmology.linear_power_mpc3(k_h_mpc * HUBBLE) * HUBBLE**3
    assert np.median(power / expected) == pytest.approx(1, abs=0.03)
    assert (power / expected)[2:, 2:] == pytest.approx(1, abs=0.25)


def test_bins_with_no_modes_are_an_error():
    with pytest.raises(InputError, match=r"no modes in the bins at k∥ = 0\.10, 0\.25, 0\.40 h/Mpc"):
        PowerSpectrum(64, 64, 2.0, "none")


@pytest.mark.parametrize("window", ["hann", "none"])
def test_the_estimator_matches_tools21cm(window):
    tools21cm = pytest.importorskip("tools21cm")
    field = DensityFields(Box(256, 64), 7.0, "cpu").draw(np.random.default_rng(0))[:60]
    taper = np.hanning(60) if window == "hann" else np.ones(60)
    theirs, _, _ = tools21cm.power_spectrum_2d(
        field.permute(1, 2, 0).numpy() * taper / np.sqrt(np.mean(taper**2)),
        kbins=[bands.K_EDGES_H_MPC, bands.K_EDGES_H_MPC],
        box_dims=[256 * HUBBLE, 256 * HUBBLE, 240 * HUBBLE],
        fill_empty_bins=False,
    )
    assert PowerSpectrum(60, 64, 4.0, window)(field).numpy() == pytest.approx(theirs.T, rel=1e-5)
