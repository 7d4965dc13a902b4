import json
import signal
from pathlib import Path

import pytest

import hpcml
from hpcml.runs.reproduction import Reproduction
from tests.support import cli, files, saved_steps, start_cli, wait_until

SMALL = "reionization", "paper", "samples=32", "epochs=2"


def test_a_paper_is_one_job_that_resumes_and_then_only_prints():
    process = start_cli("reproduce", *SMALL, "--cpus", 2)
    wait_until(lambda: saved_steps("paper/runs/mini-vit-32"))
    assert "running" in {run.state for run in hpcml.status("paper")}
    with pytest.raises(hpcml.InputError, match="is reproducing"):
        hpcml.resume("paper/runs/se-cnn-32")
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert not Reproduction(Path("paper")).is_finished()

    tables = json.loads(cli("reproduce", *SMALL, "--cpus", 1, "--json").stdout)["results"]["tables"]
    pooled, by_band = tables.values()
    row = pooled["model"].index("SE-CNN, ten seeds")
    scored = hpcml.evaluate("paper/runs/se-cnn-32")
    assert pooled["RMSE"][row] == round(scored.metrics["rmse"], 4)
    assert pooled["RMSE"][row - 1] == round(scored.members["seed-0"]["rmse"], 4)
    assert (pooled["paper's R²"][row], by_band["paper's R²"][row]) == (98.61, 97.96)
    assert "not run" not in pooled["RMSE"] + by_band["RMSE"]
    assert {run.state for run in hpcml.status("paper")} == {"done"}
    assert {"table-1.csv", "figure-2.pdf", "report.html"} <= {
        path.name for path in Path("paper/results").iterdir()
    }

    before = files(Path("paper/runs"))
    again = cli("reproduce", *SMALL).stdout
    assert "skipped" in again
    assert "Table 2" in again
    assert files(Path("paper/runs")) == before
    assert "starting on" in cli("logs", "paper/runs/glow-32").stdout
    with pytest.raises(hpcml.InputError, match="was made with epochs=2"):
        hpcml.reproduce("reionization", "paper", {"samples": 32})


def test_a_dry_run_lists_the_steps_and_makes_nothing():
    preview = hpcml.reproduce("forest", scale="paper", dry_run=True).outcome.preview
    assert preview.count("hpcml train forest/paper ") >= 54
    assert not Path("forest-paper").exists()


def test_a_folder_with_other_things_is_left_alone():
    Path("mine").mkdir()
    Path("mine/results").mkdir()
    with pytest.raises(hpcml.InputError, match="holds other things"):
        hpcml.reproduce("reionization", "mine")
    assert [path.name for path in Path("mine").iterdir()] == ["results"]
