import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcml.engine.draws import Draws
from hpcml.forest.general import grid
from hpcml.forest.general.instrument import filtered_noise
from hpcml.forest.general.regridding import Regridding

quickly = settings(max_examples=15)


def inputs_of(regridding, flux, noise):
    return regridding.inputs(flux, torch.full_like(flux, noise), torch.ones_like(flux, dtype=torch.bool), 3)


@quickly
@given(pixel_kms=st.floats(0.5, 15), periodic=st.booleans())
def test_a_line_keeps_its_place_and_width_whatever_its_pixels_were(pixel_kms, periodic):
    def line(velocity_kms):
        return 1 - 0.5 * torch.exp(-(((velocity_kms - 900) / 30) ** 2))

    regridding = Regridding(round(2000 / pixel_kms), pixel_kms, periodic)
    batch = inputs_of(regridding, line(torch.arange(regridding.length) * pixel_kms)[None], noise=0.1)
    first_kms = regridding.point_positions("cpu")[0] * pixel_kms - (grid.STEP - 1) / 2 * grid.GRID_KMS
    velocity_kms = first_kms + torch.arange(batch["flux"].shape[1]) * grid.GRID_KMS
    near = (velocity_kms - 900).abs() < 300
    torch.testing.assert_close(batch["flux"][0, near], line(velocity_kms[near]), atol=0.006, rtol=0)


@quickly
@given(length=st.integers(200, 3000), pixel_kms=st.floats(8, 20), periodic=st.booleans())
def test_answers_come_back_to_the_pixels_that_they_are_for(length, pixel_kms, periodic):
    regridding = Regridding(length, pixel_kms, periodic)
    found = regridding.at_pixels(regridding.point_positions("cpu")[None])[0]
    torch.testing.assert_close(found[10:-10], torch.arange(10.0, length - 10), atol=0.01, rtol=0)


@pytest.mark.parametrize(("pixel_kms", "noise"), [(2.5, 0.1), (10.45, 0.05), (20, 0.05), (3, 0)])
def test_noise_arrives_as_training_makes_it_and_never_below_the_floor(pixel_kms, noise):
    draws, length = Draws.of(torch.arange(8), 0), round(30_000 / pixel_kms)
    batch = inputs_of(Regridding(length, pixel_kms, False), noise * draws.normal("given", length), noise)
    stated = max(noise * (pixel_kms / grid.GRID_KMS) ** 0.5, grid.NOISES[0])
    assert float(batch["noise"].mean()) == pytest.approx(stated, rel=0.01)
    trained = stated * filtered_noise(draws, 3000, batch["cutoff_s_km"])
    assert float(batch["flux"].diff().std()) == pytest.approx(float(trained.diff().std()), rel=0.06)


@pytest.mark.parametrize("length", [16, 17, 64])
def test_a_real_field_is_made_from_a_transform_that_a_gpu_can_invert(length):
    transform = torch.randn(2, 9, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    expected = torch.fft.irfft(transform, length)
    assert torch.equal(grid.real_field(transform, length), expected)
    torch.testing.assert_close(torch.fft.rfft(expected)[:, :9], transform)
