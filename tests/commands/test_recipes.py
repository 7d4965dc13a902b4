"""One contract over every built-in recipe."""

import numpy as np
import pytest

import hpcml
from hpcml.runs.space import load_space
from tests.support import results, small_store

ONE_DEVICE = hpcml.Profile(cpus_per_node=1)
ONE_CORE = hpcml.Profile(cpus_per_node=1, gpus_per_node=0)
SHORT = {"epochs": 2, "batch_size": 16, "schedule": "constant"}


@pytest.fixture(scope="module")
def data_for(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sciences")
    return lambda name: small_store(name, folder, ONE_DEVICE)


# The literal recipe differs from forest/paper in settings alone, and its checkpoints are as large.
@pytest.mark.parametrize("name", sorted(hpcml.recipes().keys() - {"forest/paper-literal"}))
def test_a_recipe_resumes_exactly_and_is_scored_and_drawn(data_for, name):
    keys = data_for(name) | SHORT
    hpcml.train(name, keys | {"epochs": 1}, run="resumed")
    run = hpcml.train(name, keys, run="resumed")
    assert results(run) == results(hpcml.train(name, keys))
    assert np.isfinite(hpcml.evaluate(run).metrics["r2"])
    assert hpcml.report([run]).read_text().count("<img") >= 2


def test_the_se_cnn_keeps_its_fused_kernel_in_float32(data_for):
    name = "reionization/se-cnn"
    run = hpcml.train(name, data_for(name) | SHORT | {"precision": "float32"}, on=ONE_CORE)
    assert "fused_kernels" in hpcml.status(run)[0].members[0].shortcuts


@pytest.mark.parametrize("name", hpcml.recipes())
def test_a_recipe_has_a_space_and_prints_as_a_file_that_means_the_same(data_for, tmp_path, name):
    data = data_for(name)
    assert load_space(name).keys() >= {"lr", "batch_size", "weight_decay"}
    assert "lr: log_uniform" in hpcml.sweep(name, data, dry_run=True).preview
    (tmp_path / "printed.yaml").write_text(hpcml.recipe(name))
    previews = [
        hpcml.train(recipe, data, run="run", dry_run=True).preview for recipe in (name, "printed.yaml")
    ]
    assert previews[0] == previews[1]
