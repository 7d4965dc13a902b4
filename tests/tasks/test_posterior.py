import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import hpcml
from hpcml.tasks.posterior import diagnostics, estimators
from hpcml.tasks.posterior.model import PosteriorModel, Support
from tests.support import cli

ONE_CORE = hpcml.Profile(cpus_per_node=1)
MIXING, NOISE = np.array([[1.0, 1.0], [0.0, 0.5], [1.0, 0.5]]), 0.5
COVARIANCE = np.linalg.inv(np.eye(2) + MIXING.T @ MIXING / NOISE**2)
OFFSET = np.array([2.45e6, 0])
"""Like a Julian date: float32 could not hold the first parameter."""


def exact_mean(x):
    return x @ MIXING @ COVARIANCE / NOISE**2 + OFFSET


@pytest.fixture(scope="module")
def linear_gaussian(tmp_path_factory):
    """A unit Gaussian prior and a linear model with Gaussian noise, whose posterior is Gaussian."""
    folder, rng = tmp_path_factory.mktemp("gaussian"), np.random.default_rng(0)
    theta = rng.normal(size=(8000, 2))
    x = theta @ MIXING.T + NOISE * rng.normal(size=(8000, 3))
    np.savez(folder / "pairs.npz", x=x, y=theta + OFFSET)
    return hpcml.import_files(folder / "pairs.npz", out=folder / "pairs.zarr")


@pytest.fixture(scope="module")
def run(linear_gaussian, tmp_path_factory):
    keys = {"data": linear_gaussian, "epochs": 8, "lr": 5e-3, "task.estimator": "maf", "task.test_draws": 200}
    return hpcml.train("posterior", keys, seeds=2, run=tmp_path_factory.mktemp("run"), on=ONE_CORE).path


def test_the_posterior_is_the_one_known_in_closed_form(run):
    x = np.array([[0.0, 0.0, 0.0], [1.5, 0.3, 1.0], [-2.0, -0.5, -1.2]])
    posterior = hpcml.load(run).predict(x, draws=20_000)
    deviations = np.sqrt(np.diag(COVARIANCE))
    assert np.abs((posterior.mean - exact_mean(x)) / deviations).max() < 0.15
    for samples in posterior.samples:
        np.testing.assert_allclose(np.cov(samples.T), COVARIANCE, rtol=0.15)
    low, high = posterior.interval(0.68)
    np.testing.assert_allclose((high - low) / 2, np.tile(deviations, (3, 1)), rtol=0.1)


def test_evaluate_finds_it_calibrated_and_gives_the_same_again(run):
    metrics = hpcml.evaluate(run).metrics
    assert metrics["coverage_68"] == pytest.approx(0.68, abs=0.04)
    assert metrics["coverage_95"] == pytest.approx(0.95, abs=0.02)
    assert min(metrics["sbc_p"], metrics["tarp_p"]) > 0.001
    assert hpcml.evaluate(run).metrics == metrics


def test_predict_writes_intervals_samples_and_a_corner_plot(run):
    np.save("observed.npy", np.zeros((3, 3)))
    printed = json.loads(cli("predict", run, "observed.npy", "draws=500", "--out", "out.h5", "--json").stdout)
    with h5py.File("out.h5") as file:
        assert file["samples"].shape == (3, 500, 2)
        assert list(file.attrs["parameters"]) == ["y_0", "y_1"]
        np.testing.assert_allclose(file["low_95"][:].ravel(), printed["table"]["low_95"])
    assert Path("out.plot.png").read_bytes().startswith(b"\x89PNG")


def test_weights_refuse_other_bounds_than_they_learnt(run, linear_gaussian):
    keys = {
        "data": linear_gaussian,
        "task.estimator": "maf",
        "task.bounds": [None, [-9, 9]],
        "warm_start": run,
    }
    with pytest.raises(hpcml.InputError, match="bounds are not those"):
        hpcml.train("posterior", keys, dry_run=True)


def test_a_users_embedding_network_trains(linear_gaussian):
    Path("net.py").write_text(
        "from torch import nn\ndef Net(inputs, width: int = 4):\n    return nn.Linear(inputs, width)\n"
    )
    keys = {"data": linear_gaussian, "epochs": 1, "model.class": "net.py:Net", "task.estimator": "mdn"}
    model = hpcml.load(hpcml.train("posterior", keys, on=ONE_CORE)).models["seed-0"]
    assert model.network.weight.shape == (4, 3)


@pytest.mark.parametrize(
    ("bounds", "cause"),
    [
        ([[0, 1]], "for each of y_0, y_1"),
        ([None, [1, 0]], "rising pair"),
        ([None, [-1, 1]], "past its bounds"),
    ],
)
def test_bounds_that_do_not_fit_the_store_are_refused(linear_gaussian, bounds, cause):
    with pytest.raises((hpcml.InputError, hpcml.RunError), match=cause):
        hpcml.train("posterior", {"data": linear_gaussian, "task.bounds": bounds}, on=ONE_CORE)


@pytest.mark.parametrize(("width", "calibrated"), [(1.0, True), (0.6, False), (1.6, False)])
def test_the_diagnostics_tell_honest_widths_from_wrong_ones(width, calibrated):
    generator = torch.Generator().manual_seed(1)
    centre, error = torch.randn(2, 800, 2, generator=generator)
    draws = centre[:, None] + width * torch.randn(800, 100, 2, generator=generator)
    found = diagnostics.measures(draws, centre + error, ["a", "b"])
    assert (abs(found["coverage_68"] - 0.68) < 0.04) == calibrated
    assert (found["sbc_p"] > 0.01) == (found["tarp_p"] > 0.01) == calibrated


@pytest.mark.parametrize("kind", ["nsf", "maf", "mdn", "glow"])
def test_each_estimator_is_a_normalised_density_that_its_draws_follow(kind):
    torch.manual_seed(0)
    estimator = estimators.build(kind, parameters=2, summary=3, layers=2, hidden=8)
    for parameter in estimator.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    model = PosteriorModel(torch.nn.Identity(), torch.nn.Identity(), estimator, Support([None, None]))
    model.support.fit(torch.randn(100, 2) / 2 + 0.3, torch.zeros(100, 2))
    axis, x = torch.linspace(-6, 6, 161), torch.randn(1, 3)
    grid = torch.cartesian_prod(axis, axis)
    with torch.no_grad():
        mass = model.log_prob(grid, x.expand(len(grid), 3), grid * 0).exp() * (axis[1] - axis[0]) ** 2
        assert mass.sum() == pytest.approx(1, abs=0.01)
        torch.testing.assert_close(model.sample(x, 20_000)[0].mean(0), mass @ grid, atol=0.03, rtol=0)


@given(st.floats(-100, 100), st.floats(0.01, 100), st.floats(0, 1), st.floats(-1e4, 1e4))
def test_bounded_values_come_back_and_no_draw_leaves_the_bounds(low, width, fraction, wild):
    support = Support([(low, low + width)], torch.float64)
    value = torch.tensor([[low + fraction * width]], dtype=torch.float64)
    standard, _ = support(value, jitter=torch.full((1, 1), 0.5))
    assert float(support.inverse(standard)) == pytest.approx(float(value), abs=1e-5 * width)
    assert low <= float(support.inverse(torch.tensor([[wild]]))) <= low + width


def test_the_jacobian_is_that_of_the_mapping():
    support = Support([(2, 5), None], torch.float64)
    support.fit(torch.tensor([[2.5, 10], [4, 30], [4.5, -5]], dtype=torch.float64), torch.zeros(3, 2))
    values = torch.tensor([[2.2, 7.0]], dtype=torch.float64, requires_grad=True)
    standard, log_jacobian = support(values, torch.zeros(1, 2))
    (slopes,) = torch.autograd.grad(standard.sum(), values)
    assert log_jacobian.item() == pytest.approx(slopes.log().sum().item(), abs=1e-5)
