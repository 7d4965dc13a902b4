import numpy as np
import pytest
import torch

from hpcml.engine.draws import Draws
from hpcml.errors import InputError
from hpcml.forest.general.network import QUANTILES, Estimate, GeneralNetwork
from hpcml.forest.general.task import GeneralOptions, GeneralTask

NORMAL_QUANTILES = torch.special.ndtri(torch.tensor(QUANTILES))


@pytest.fixture(scope="module")
def batch(task, rows):
    draws = Draws.of(torch.arange(8), "test")
    return task.batch(task.examples({name: field[:8] for name, field in rows.items()}, draws), draws)


@pytest.fixture(scope="module")
def scattered():
    """Truths of 20,000 ± 1,000 K."""
    y = 2e4 + 1e3 * Draws.of(torch.arange(500), 0).normal("truth", 40)
    return {"y": y, "t0_k": y[:, :1], "hot": y > 1e5, "scored": y > 0}


def guess(median_k, sigma_k):
    quantiles = (median_k + sigma_k * NORMAL_QUANTILES).expand(500, -1)
    return Estimate(quantiles[..., None].expand(-1, -1, 40), torch.full((500, 40), -9.0), quantiles)


def test_the_loss_is_least_for_the_true_quantiles(task, scattered):
    best, *others = (
        task.loss(lambda _, one=one: guess(*one), scattered).mean()
        for one in [(2e4, 1e3), (2e4, 850), (2e4, 1150), (20_200, 1e3), (19_800, 1e3)]
    )
    assert best < min(others)


def test_coverage_is_that_of_the_intervals(task, scattered):
    honest, bold = (task.metrics(guess(2e4, sigma).packed(), scattered) for sigma in (1e3, 500))
    assert (honest["coverage_68"], honest["coverage_95"]) == pytest.approx((0.68, 0.95), abs=0.01)
    assert (bold["coverage_68"], bold["coverage_95"]) == pytest.approx((0.38, 0.67), abs=0.01)


def test_quantiles_are_in_order_and_masked_flux_is_ignored(model, batch):
    good = batch["good"] & (torch.arange(batch["good"].shape[1]) % 50 > 2)
    estimate = model(batch | {"good": good})
    assert (estimate.temperature_k.diff(dim=1) > 0).all() and (estimate.t0_k.diff(dim=1) > 0).all()
    spoilt = model(batch | {"good": good, "flux": batch["flux"].where(good, 9)})
    torch.testing.assert_close(spoilt.packed(), estimate.packed())


def test_a_step_never_reads_a_value_on_the_host(task, rows):
    draws = Draws.of(torch.arange(2, device="meta"), 0)
    examples = task.examples({name: field[:2].to("meta") for name, field in rows.items()}, draws)
    assert task.batch(examples, draws)["flux"].is_meta


def test_every_weight_gets_a_gradient(task, batch):
    model = GeneralNetwork(channels=8)
    task.loss(model, batch).sum().backward()
    assert [name for name, weight in model.named_parameters() if not weight.grad.abs().sum() > 0] == []


def test_keys_and_stores_that_do_not_fit_are_refused(schema):
    with pytest.raises(InputError, match=r"need task\.vary=false"):
        GeneralOptions.parse({"mean_flux": 0.7})
    with pytest.raises(InputError, match=r"the store is at z = 0\.10"):
        GeneralTask(
            GeneralOptions(), schema.model_copy(update={"attributes": schema.attributes | {"redshift": 0.1}})
        )


def test_plain_flux_gets_an_answer_for_each_pixel_whatever_its_neighbours(predict, flux):
    keys = {"pixel_kms": 10.45, "redshift": 3, "periodic": True}
    together, alone = predict(flux[:, :1001], **keys), predict(flux[3, :1001], **keys)
    assert together.mean.shape == (4, 1001) and together.interval_95.shape == (4, 2, 1001)
    np.testing.assert_allclose(together.mean[3:], alone.mean, rtol=1e-4)
    assert {len(column) for column in together.table().values()} == {4004}


def test_gaps_and_unstated_noise_are_found(predict, flux):
    noisy = flux + np.random.default_rng(0).normal(0, 0.05, flux.shape)
    noisy[0, 100:300] = np.nan
    prediction = predict(noisy, pixel_kms=10.45, redshift=3)
    assert np.isfinite(prediction.mean).all() and prediction.table()["masked"].sum() == 200
    assert prediction.spectra.noise.mean() == pytest.approx(0.05, rel=0.1)
    assert "noise was measured" in prediction.notes[0]


def test_a_hot_region_may_cross_the_end_of_a_periodic_sightline(predict, flux):
    prediction = predict(flux[0, :1000], pixel_kms=10, redshift=3, periodic=True)
    prediction.hot_probability[:] = 0
    prediction.hot_probability[0, :50] = prediction.hot_probability[0, 900:] = 0.95
    prediction.hot_probability[0, 400:500] = 0.7
    regions = prediction.hot_regions()
    found = [regions[name].tolist() for name in ("start_velocity_kms", "stop_velocity_kms", "width_kms")]
    assert found == [[9000], [490], [1500]]


@pytest.mark.parametrize(
    ("change", "keys", "cause"),
    [
        (lambda flux: flux, {"pixel_kms": 69}, "too coarse"),
        (lambda flux: flux, {"resolution_kms": 150}, "too coarse"),
        (lambda flux: flux, {"redshift": 6}, "redshift out of range"),
        (lambda flux: flux, {"snr": 3}, "too noisy"),
        (lambda flux: flux, {"redshift": None}, "needs the keys"),
        (lambda flux: flux[:, :100], {}, "too short"),
        (lambda flux: 40 * flux, {}, "no continuum"),
        (lambda flux: 0.5 * flux, {}, "no continuum"),
        (lambda flux: flux / flux.mean() - 1, {}, "no continuum"),
        (lambda flux: flux**0.001, {}, "mean flux"),
        (lambda flux: flux * np.nan, {}, "usable"),
    ],
)
def test_flux_outside_the_training_is_refused_with_its_cause(predict, flux, change, keys, cause):
    with pytest.raises(InputError, match=cause):
        predict(change(flux), **{"pixel_kms": 10.45, "redshift": 3} | keys)
