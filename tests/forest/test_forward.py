import logging
import math
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from astropy import constants, units
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcml.engine.hardware import repeatable
from hpcml.forest import forward
from hpcml.forest.forward import DOPPLER_KMS, optical_depth

seeded = settings(deadline=None, derandomize=True, max_examples=40)


@st.composite
def gases(draw):
    """Fields and a pixel size, from lines far narrower than a pixel to ones that wrap around."""
    generator = torch.Generator().manual_seed(draw(st.integers(0, 2**32)))
    tau, velocity, temperature = torch.randn(3, 2, draw(st.integers(1, 200)), generator=generator)
    return (
        (2 * tau).exp(),
        velocity * draw(st.sampled_from([0, 30, 5000])),
        temperature.exp() * draw(st.sampled_from([0, 10, 1e3, 1e4, 1e5])),
        draw(st.floats(2, 50)),
    )


def by_definition(tau, velocity, temperature, pixel_kms):
    width = (DOPPLER_KMS * temperature.sqrt() / pixel_kms).clamp(forward.NARROWEST_PIXELS, tau.shape[1])
    return forward.deposit(tau, velocity / pixel_kms, width, math.ceil(forward.WINDOW * width.max()))


def on_gpu(tau, velocity, temperature, pixel_kms):
    return optical_depth(tau.cuda(), velocity.cuda(), temperature.cuda(), pixel_kms).cpu()


KERNELS = [optical_depth, pytest.param(on_gpu, marks=pytest.mark.gpu)]
each_path = pytest.mark.parametrize("model", [*KERNELS, by_definition])


@each_path
@seeded
@given(gases())
def test_total_optical_depth_is_conserved(model, gas):
    torch.testing.assert_close(model(*gas).sum(1), gas[0].sum(1), rtol=1e-5, atol=0)


@pytest.mark.parametrize("model", KERNELS)
@seeded
@given(gases())
def test_each_kernel_matches_the_definition(model, gas):
    expected = by_definition(*gas)
    torch.testing.assert_close(model(*gas), expected, rtol=2e-3, atol=1e-6 * float(expected.max()))


@seeded
@given(gases(), st.integers(0, 200))
def test_the_sightline_has_no_ends(gas, shift):
    *fields, pixel_kms = gas
    expected = optical_depth(*gas).roll(shift, 1)
    rolled = optical_depth(*(field.roll(shift, 1) for field in fields), pixel_kms)
    torch.testing.assert_close(rolled, expected, rtol=1e-4, atol=1e-6 * float(expected.max()))


@each_path
@pytest.mark.parametrize(("temperature_k", "pixel_kms"), [(2e4, 10.0), (3e5, 0.5)])
def test_one_cloud_gives_a_doppler_profile_at_its_own_velocity(model, temperature_k, pixel_kms):
    tau = torch.zeros(1, 2048)
    tau[0, 900] = 3
    result = model(tau, torch.full_like(tau, 123.4), torch.full_like(tau, temperature_k), pixel_kms)

    b = math.sqrt(2 * constants.k_B.value * temperature_k / (1.00784 * constants.u.value)) / 1e3
    offset = (torch.arange(2048) - 900) * pixel_kms - 123.4
    expected = 3 * pixel_kms / (b * math.sqrt(math.pi)) * (-((offset / b) ** 2)).exp()
    torch.testing.assert_close(result[0], expected, rtol=0, atol=1e-3 * float(expected.max()))


@each_path
@pytest.mark.parametrize(("field", "value"), [(0, math.inf), (1, math.nan), (1, math.inf)])
def test_a_bad_value_spoils_its_own_sightline_and_no_other(model, field, value):
    fields = torch.tensor([1, 0, 1e4])[:, None, None].repeat(1, 2, 100)
    fields[field, 0, 5] = value
    spoilt, clean = model(*fields, 10.0)
    assert spoilt.isnan().all()
    torch.testing.assert_close(clean, torch.ones(100))


def test_a_negative_temperature_gives_nan():
    assert optical_depth(torch.ones(8), torch.zeros(8), torch.tensor(-1.0), 10.0).isnan().all()


def test_gas_above_the_ceiling_is_broadened_as_at_the_ceiling(mocks):
    tau, velocity, temperature = (mocks[name][:2] for name in ("tau_real", "velocity", "temperature"))
    capped = optical_depth(tau, velocity, temperature, 10.0, max_temperature_k=9e3)
    expected = optical_depth(tau, velocity, temperature.clamp(max=9e3), 10.0)
    torch.testing.assert_close(capped, expected, rtol=1e-4, atol=1e-6)


def test_with_a_ceiling_other_devices_never_read_a_value_back():
    # Meta tensors have no values, so whatever would make a GPU wait for the host raises here.
    field = torch.empty(3, 2, 64, device="meta")
    assert optical_depth(field, field, field, 10.0, max_temperature_k=1e4).shape == (3, 2, 64)


@pytest.mark.gpu
@pytest.mark.parametrize("has_compiler", [True, False])
def test_a_gpu_repeats_itself_and_agrees_with_the_cpu(mocks, monkeypatch, caplog, has_compiler):
    monkeypatch.setattr(forward, "_kernel_for", forward._kernel_for.__wrapped__)
    monkeypatch.setattr(logging.getLogger("hpcml"), "propagate", True)
    if not has_compiler:
        monkeypatch.setattr("hpcml.forest.gpu_kernel.deposit", Mock(side_effect=RuntimeError("no compiler")))
    fields = [mocks[name] for name in ("tau_real", "velocity", "temperature")]
    first, second = (on_gpu(*fields, 10.0) for _ in range(2))
    assert ("without its GPU kernel" in caplog.text) != has_compiler
    assert torch.equal(first, second)
    torch.testing.assert_close((-first).exp(), (-optical_depth(*fields, 10.0)).exp(), rtol=0, atol=1e-3)


@each_path
def test_it_matches_the_optical_depth_that_nyx_computed(model, reference_data):
    path = reference_data / "forest" / "nyx_z4.5_ovt_tau.fits"
    box, skewers = fits.getdata(path, 1)[0], fits.getdata(path, 2)
    hubble = box["VSIDE"] * units.km / units.s / (box["Lbox"] / box["lit_h"] / (1 + box["z"]) * units.Mpc)
    cross_section = math.pi * constants.e.gauss**2 / (constants.m_e * constants.c) * 0.4164
    tau_per_density = (cross_section * 1215.67 * units.AA / hubble).to_value("cm3")
    tau_real = tau_per_density * box["nH_bar"] * skewers["ODEN"] * skewers["X_HI"]

    fields = (torch.from_numpy(field.astype("f4")) for field in (tau_real, skewers["VEL_Z"], skewers["T"]))
    tau = model(*fields, float(box["VSIDE"] / box["Ng"])).numpy()
    errors = np.median(np.abs(tau / skewers["TAU"] - 1), axis=1)
    print("Median error of each skewer, %:", (100 * errors).round(3))
    # Skewers 1 and 7 cross gas at over 1,000 times the mean density.
    assert np.delete(errors, [1, 7]).max() < 0.002


def test_threads_share_the_sightlines_and_change_no_bit():
    torch.manual_seed(0)
    gas = torch.rand(193, 4096), 100 * torch.randn(193, 4096), 3e4 * torch.rand(193, 4096)
    results = []
    for threads in 1, 3:
        with repeatable(torch.device("cpu"), threads):
            results.append(optical_depth(*gas, pixel_kms=10))
    assert torch.equal(*results)
