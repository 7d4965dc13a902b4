"""One contract over every built-in recipe."""

import json

import numpy as np
import pytest

import hpcml
from hpcml.runs.space import load_space
from hpcml.stores.store import Store
from tests.support import cli, results

SIZES = {"reionization": {"samples": 24}, "forest": {"sightlines": 64}}
ONE_DEVICE = hpcml.Profile(cpus_per_node=1)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sciences")
    return {
        kind: hpcml.simulate(kind, folder / kind, keys, on=ONE_DEVICE).path for kind, keys in SIZES.items()
    }


def small(name, stores):
    return {"data": stores[name.partition("/")[0]], "epochs": 2, "batch_size": 16, "schedule": "constant"}


@pytest.mark.parametrize("name", hpcml.recipes())
def test_a_recipe_resumes_exactly_and_is_scored_and_drawn(stores, name):
    keys = small(name, stores)
    hpcml.train(name, keys | {"epochs": 1}, run="resumed")
    run = hpcml.train(name, keys, run="resumed")
    assert results(run) == results(hpcml.train(name, keys))
    assert np.isfinite(hpcml.evaluate(run).metrics["rmse"])
    assert hpcml.report([run]).read_text().count("<img") >= 2


@pytest.mark.parametrize("name", hpcml.recipes())
def test_a_recipe_has_a_space_and_prints_as_a_file_that_means_the_same(stores, tmp_path, name):
    data = {"data": stores[name.partition("/")[0]]}
    assert load_space(name).keys() >= {"lr", "batch_size", "dropout", "weight_decay"}
    assert "lr: log_uniform" in hpcml.sweep(name, data, dry_run=True).preview
    (tmp_path / "printed.yaml").write_text(hpcml.recipe(name))
    previews = [
        hpcml.train(recipe, data, run="run", dry_run=True).preview for recipe in (name, "printed.yaml")
    ]
    assert previews[0] == previews[1]


def test_predict_reads_spectra_and_never_overwrites_unasked(stores, tmp_path):
    run = hpcml.train("reionization/se-cnn", small("reionization", stores), seeds=2, on=ONE_DEVICE).path
    power = Store(stores["reionization"]).read("power", np.arange(1))
    names = ["z7.96.txt", "z7.19.txt", "z6.54.txt"]
    for name, spectrum in zip(names, power[0], strict=True):
        np.savetxt(name, spectrum)
    words = "predict", run, *sorted(names), "--out", "out.csv"
    printed, expected = json.loads(cli(*words, "--json").stdout), hpcml.load(run).predict(power)
    np.testing.assert_allclose(
        [printed["mean"], printed["spread"]], [expected.mean, expected.spread], rtol=1e-5
    )
    assert printed["table"]["file"] == names
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 4
    assert "exists" in cli(*words, expect=2).stderr
    assert "trained with noise=none" in cli(*words, "noise=ska-100h", "--force", expect=2).stderr
