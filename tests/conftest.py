import os
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from tests.support import make_store, toy_recipe

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    needs = {
        "gpu": (torch.cuda.is_available(), "there is no GPU"),
        "slurm": (
            "HPCML_TEST_CLUSTER" in os.environ,
            "there is no test cluster: run `make test-slurm` as root",
        ),
    }
    for item in items:
        for marker, (available, reason) in needs.items():
            if item.get_closest_marker(marker) and not available:
                item.add_marker(pytest.mark.skip(reason=reason))


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture(scope="session")
def reference_data():
    if "HPCML_REFERENCE_DATA" not in os.environ:
        pytest.skip("HPCML_REFERENCE_DATA is not set")
    return Path(os.environ["HPCML_REFERENCE_DATA"])


@pytest.fixture(scope="session")
def _pristine_store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("data") / "toy.zarr")


@pytest.fixture
def store(_pristine_store, tmp_path):
    return shutil.copytree(_pristine_store, tmp_path / "toy.zarr")


@pytest.fixture
def recipe(store, tmp_path):
    return toy_recipe(tmp_path / "toy.yaml", store)
