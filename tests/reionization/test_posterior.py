import io

import numpy as np
import pytest
from astropy.io import fits

from hpcml.reionization.networks.dense import DenseResNet
from hpcml.reionization.posterior import History, HistoryPosteriorTask
from tests.reionization.support import answer, batch_of, calibrated, observe


@pytest.mark.parametrize("estimator", ["maf", "mdn", "glow"])
def test_even_an_untrained_posterior_stays_between_0_and_1(make_task, rows, estimator):
    task = make_task(kind=HistoryPosteriorTask, bands="all", estimator=estimator)
    model = calibrated(task, batch_of(task, rows), DenseResNet)
    samples = answer(task, model, observe(task, rows)[:2]).samples
    assert samples.shape == (2, 4000, 3)
    assert (samples.min(), samples.max()) == (0, 1)


def test_a_marginal_posterior_keeps_each_bands_draws_with_that_band(make_task, rows):
    task = make_task(kind=HistoryPosteriorTask, sources=True, estimator="maf", test_draws=4000)
    batch = batch_of(task, rows)
    model = calibrated(task, batch, DenseResNet)
    model.network[-1].weight.data *= 30
    history = answer(task, model, observe(task, rows)[:2])
    means = task.point(task.predict(model, {"x": batch["x"][:6]})).detach().numpy()
    assert np.ptp(means[:, 0]) > 0.1
    np.testing.assert_allclose(history.table()["x_HI"], means[:, 0], atol=0.03)
    assert history.mean[1, history.names.index("alpha_star, 181-195.9 MHz")] == pytest.approx(
        means[5, 2], abs=0.05
    )


def test_the_cube_has_unit_sum_and_the_first_band_on_its_first_axis():
    draws = np.array([[0.905, 0.5, 0.0], [0.905, 0.5, 0.0], [0.905, 0.5, 0.0], [1.0, 0.019, 0.2]], np.float32)
    history = History.from_draws(draws[None, None], names="abc", origin=None)
    with fits.open(io.BytesIO(history.file(".fits"))) as file:
        cube = file[0].data
        assert cube.shape == (100, 100, 100)
        assert (cube.sum(), cube[90, 50, 0], cube[99, 1, 20]) == (1, 0.75, 0.25)
        assert "151" in file[0].header["CTYPE3"]
