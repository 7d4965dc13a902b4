import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcml.engine.draws import Draws
from hpcml.errors import InputError
from hpcml.forest.general import gas, grid, heating
from hpcml.forest.general.sightlines import Sightlines
from hpcml.forest.smoothing import smooth

DRAWS = Draws.of(torch.arange(48), "test")


@pytest.fixture(scope="module")
def examples(rows):
    return gas.decompose(rows)


def test_the_stores_power_law_is_found(examples):
    assert float(examples["t0_k"].median()) == pytest.approx(11_600, rel=0.01)
    assert float(examples["slope"].median()) == pytest.approx(0.54, abs=0.01)


def test_some_gas_stays_as_stored_and_the_rest_is_varied(rows, examples):
    varied = gas.vary(examples, DRAWS, 4096, redshift=3, pixel_kms=10.45, kept=gas.Kept(0.5, 2 / 3))
    stored = varied.stored[:, 0]
    assert 8 < stored.sum() < 24
    for ours, theirs in ((varied.tau_real, rows["tau_real"]), (varied.temperature_k, rows["temperature"])):
        torch.testing.assert_close(
            ours[stored].sort().values, theirs[stored].sort().values, rtol=0.01, atol=0
        )
    assert varied.t0_k.max() > 3 * varied.t0_k.min()
    assert varied.redshift.max() - varied.redshift.min() > 2.5


def test_gas_can_keep_its_structure_and_none_of_its_temperature(examples):
    varied = gas.vary(examples, DRAWS, 4096, redshift=3, pixel_kms=10.45, kept=gas.Kept(1, 0))
    assert not torch.isclose(varied.t0_k, examples["t0_k"], rtol=1e-4).any()
    torch.testing.assert_close(varied.pixel_kms, 10.45 * varied.flow)


def test_varied_gas_has_its_t0_at_the_mean_density(examples):
    varied = gas.vary(examples, DRAWS, 4096, redshift=3, pixel_kms=10.45, kept=gas.Kept(0, 2 / 3))
    # Most of the volume is a little below the mean density, and so a little cooler.
    assert (
        0.7 < float((smooth(varied.temperature_k, 48).median(1).values / varied.t0_k[:, 0]).median()) < 0.95
    )


def test_patches_are_hot_cool_or_absent_and_only_some_ionise(examples):
    before = gas.vary(examples, DRAWS, 2048, redshift=3, pixel_kms=10.45, kept=gas.Kept(0.5, 2 / 3))
    after = heating.heat(before, DRAWS)
    ratio = smooth(after.temperature_k, 48) / smooth(before.temperature_k, 48)
    hot, cool = ratio.amax(1) > 1.5, ratio.amin(1) < 0.8
    ionised = (after.tau_real / before.tau_real).amin(1) < 0.9
    assert (after.temperature_k == before.temperature_k).all(1).any()
    assert cool.any() and (hot & ionised).any() and (hot & ~ionised).any()


def test_an_example_does_not_depend_on_its_batch(task, examples):
    whole = task.batch(examples, DRAWS)
    part = task.batch({name: values[5:8] for name, values in examples.items()}, Draws(DRAWS.keys[5:8]))
    for name, values in part.items():
        torch.testing.assert_close(values, whole[name][5:8], rtol=1e-3, atol=2e-3)


def test_the_target_lines_up_with_the_flux(task, rows):
    dense = (torch.arange(4096) // 400) % 2 == 0
    density = torch.where(dense, 2.0, 0.5).expand(48, -1)
    fields = {"density": density, "temperature": 1e4 * density**0.5, "tau_real": 0.3 * density**1.65}
    batch = task.sightlines.varied(
        gas.decompose(fields | {"velocity": 0 * density}), DRAWS, kept=gas.Kept(1, 2 / 3)
    )
    flux = batch["flux"].unflatten(1, (-1, grid.STEP)).mean(2)
    correlations = [
        torch.corrcoef(torch.stack([one[scored], y[scored]]))[0, 1]
        for one, y, scored in zip(flux, batch["y"], batch["scored"], strict=True)
    ]
    assert torch.stack(correlations).quantile(0.2) < -0.85


@settings(max_examples=10)
@given(span_kms=st.floats(520, 8000), pixel_kms=st.floats(2, 20), has_density=st.booleans())
def test_any_store_gives_finite_examples_even_with_empty_pixels(rows, span_kms, pixel_kms, has_density):
    pixels = int(span_kms / pixel_kms)
    some = {
        name: field[:4, :pixels].clone() for name, field in rows.items() if has_density or name != "density"
    }
    for field in some.values():
        field[:, 7] = 0
    sightlines, draws = Sightlines(pixels, pixel_kms, span_kms / 110, 3.5), Draws(DRAWS.keys[:4])
    for batch in (
        sightlines.varied(gas.decompose(some), draws, gas.Kept(0.5, 2 / 3)),
        sightlines.stored(some, draws, 1, 0.7, 50),
    ):
        assert all(values.isfinite().all() for values in batch.values())
        assert batch["scored"].any(1).all() and (batch["y"] > 0).all()


def test_stored_sightlines_that_are_too_dark_are_refused(task, rows):
    with pytest.raises(InputError, match=r"give task\.mean_flux"):
        task.sightlines.stored(rows | {"tau_real": 100 * rows["tau_real"]}, DRAWS, 1, None, None)


def test_stored_sightlines_get_the_mean_flux_and_temperature_that_are_asked_for(task, rows):
    batch = task.sightlines.stored(rows, DRAWS, temperature_factor=2, mean_flux=0.5, snr=None)
    assert float(batch["flux"][batch["good"]].mean()) == pytest.approx(0.5, abs=0.005)
    truth = 2 * smooth(rows["temperature"], 48)
    torch.testing.assert_close(batch["y"][batch["scored"]].std(), truth.std(), rtol=0.02, atol=0)
    torch.testing.assert_close(batch["y"][batch["scored"]].mean(), truth.mean(), rtol=0.005, atol=0)
