"""What each format version wrote must open, whole, in every later release. Never edit those folders."""

import json
import shutil
from pathlib import Path

import pytest

import hpcml
from hpcml.runs.folder import Run

VERSIONS = sorted(Path(__file__).parent.glob("version-*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def expected(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "expected.json").read_text())


def test_its_store_is_whole(expected):
    assert hpcml.info("spectra.zarr").checksum == expected["checksum"]


@pytest.mark.parametrize("run", ["ensemble", "sweep", "posterior", "supervised"])
def test_its_runs_score_as_they_did(expected, run):
    assert hpcml.status(run)[0].state == "done"
    metrics = hpcml.evaluate(run).metrics
    assert {name: metrics[name] for name in expected[run]} == pytest.approx(expected[run], rel=1e-3)


def test_training_goes_on_from_its_checkpoints(expected):
    member = Run("ensemble").members()[0]
    before = member.history()
    hpcml.train("ensemble/recipe.yaml", {"epochs": 3}, run="ensemble", on=hpcml.Profile(cpus_per_node=1))
    assert member.history()[:-1] == before and "damaged" not in str(member.record().notes)
    assert member.history()[-1]["score"] == pytest.approx(expected["next_score"], rel=1e-2)
