import numpy as np
import pytest
import torch

from hpcml.engine.draws import Draws
from hpcml.reionization import bands, noise


def challenge_files(reference_data, pattern):
    names = (pattern.format(f"{low}_{high}") for low, high in bands.EDGES_MHZ)
    return np.array([np.loadtxt(reference_data / "sdc3b" / name) for name in names])


@pytest.mark.parametrize(("setting", "suffix"), [("ska-100h", ""), ("ska-1000h", "_1000h")])
def test_the_floor_fits_the_challenges_mean_noise(reference_data, setting, suffix):
    measured = challenge_files(reference_data, f"Pk_PS_averaged_noise_{{}}{suffix}.txt")
    assert noise.NAMED_LEVELS[setting] * noise.FLOOR_100H == pytest.approx(measured.mean(axis=1), rel=0.045)


def test_the_fractional_error_fits_the_challenges_error_bars(reference_data):
    errors, power = (challenge_files(reference_data, name) for name in ("err_Pk_PS2_{}.txt", "Pk_PS2_{}.txt"))
    np.testing.assert_allclose(noise.FRACTIONAL_ERROR, (errors / power).mean(axis=1), rtol=0.06)


@pytest.mark.parametrize("signal", [0.0, 3.0])
def test_scatter_has_the_stated_mean_variance_and_correlations(signal):
    count, floor, fraction = 20000, torch.full((1, 1, 10), 2.0), torch.full((1, 1, 10), 0.05)
    scatter = noise.scatter(
        torch.full((count, 1, 10, 10), signal), floor, fraction, Draws.of(torch.arange(count), 0)
    )[:, 0]
    by_cell, by_column = 0.05**2 * ((signal + 2) ** 2 - signal**2), (2 * noise.FLOOR_UNCERTAINTY) ** 2

    assert scatter.mean() == pytest.approx(0, abs=2e-3)
    assert scatter.var() == pytest.approx(by_cell + by_column, rel=0.02)
    neighbours = (scatter[:, 1:] * scatter[:, :-1]).mean()
    assert neighbours == pytest.approx(noise.ROW_CORRELATION * by_cell + by_column, rel=0.04)
    assert (scatter[..., 1:] * scatter[..., :-1]).mean() == pytest.approx(0, abs=0.01 * by_cell)


def test_spectra_range_from_nearly_smooth_to_twice_the_stated_variance():
    floor, fraction = torch.ones(1, 1, 10), torch.ones(1, 1, 10)
    scatter = noise.scatter(torch.zeros(4000, 1, 10, 10), floor, fraction, Draws.of(torch.arange(4000), 0))
    quantiles = scatter.square().mean((1, 2, 3)).quantile(torch.tensor([0.05, 0.5, 0.75]))
    assert quantiles.tolist() == pytest.approx([0.1, 1.0, 1.5], rel=0.15)
