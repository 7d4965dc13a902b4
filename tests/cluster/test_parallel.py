"""On real Ray."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch

import hpcml
from hpcml.cluster import ray_settings
from hpcml.engine import checkpoints
from hpcml.runs.folder import Run
from tests.support import (
    cli,
    processes_in,
    results,
    saved_steps,
    start_cli,
    wait_for_more_saved,
    write_yaml,
)

FLOAT32 = {"precision": "float32"}


def cpus(count):
    return hpcml.Profile(cpus_per_node=count, gpus_per_node=0)


def assert_same_to_rounding(run, reference):
    for ours, theirs in zip(Run(run).members(), Run(reference).members(), strict=True):
        weights = [checkpoints.read(member.weights).tensors for member in (ours, theirs)]
        torch.testing.assert_close(*weights, rtol=1e-4, atol=1e-5)
        assert ours.history() == [pytest.approx(entry, rel=1e-4) for entry in theirs.history()]


def test_a_member_of_an_ensemble_matches_the_same_seed_trained_alone(recipe, tmp_path):
    ensemble = hpcml.train(recipe, seeds=4, on=cpus(2), run="ensemble")
    assert "with Ray" in "".join(hpcml.logs(ensemble))
    alone = hpcml.train(recipe, {"seed": 2}, on=cpus(2))
    assert "with Ray" not in "".join(hpcml.logs(alone))
    assert results(ensemble)["seed-2"] == results(alone)["seed-2"]
    assert not processes_in(tmp_path)


def test_two_workers_match_one_to_rounding_though_nothing_divides_evenly(recipe):
    """203 training rows, 53 for validation and batches of 25, with noise, dropout and two teams at once."""
    together = hpcml.train(recipe, FLOAT32, workers=2, seeds=3, on=cpus(4), run="together")
    assert {member.layout.workers for member in hpcml.status(together)[0].members} == {2}
    assert_same_to_rounding(together, hpcml.train(recipe, FLOAT32, seeds=3, on=cpus(1)))


@pytest.mark.faults
def test_a_run_resumes_on_another_number_of_workers(recipe):
    command = start_cli("train", recipe, "precision=float32", "task.step_seconds=0.05", "--run", "run")
    wait_for_more_saved("run")
    hpcml.cancel("run")
    assert command.wait() == 1 and saved_steps("run") < 48
    hpcml.resume("run", workers=2, on=cpus(2))
    assert_same_to_rounding("run", hpcml.train(recipe, FLOAT32))
    assert "another layout" in hpcml.status("run")[0].members[0].notes[0]


def test_users_code_keeps_the_real_home(recipe):
    with pytest.raises(hpcml.RunError, match=f"home is {Path.home()}\\. "):
        hpcml.train(recipe, {"task.fault": "home"}, seeds=2, on=cpus(2))


def test_a_running_ray_cluster_is_used_and_left_running(recipe):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        environment = ray_settings.private_environment(Path(folder), hpcml.Profile())
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            [sys.executable, "-c", RAY_HEAD, folder], env=environment, text=True, **pipes
        ) as head:
            address = head.stdout.readline().strip()
            profile = write_yaml(Path("theirs.yaml"), launcher="ray", address=address)
            cli("train", recipe, "--seeds", 2, "--on", profile, "--run", "run", env=environment)
            refused = cli("train", recipe, "--workers", 3, "--on", profile, env=environment, expect=2)
            assert head.poll() is None
    assert "3 workers need a CPU each" in refused.stderr
    assert results("run") == results(hpcml.train(recipe, seeds=2, on=cpus(1), run="here"))


RAY_HEAD = """
import sys, ray
context = ray.init(address="local", num_cpus=2, num_gpus=0, include_dashboard=False, _temp_dir=sys.argv[1])
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


def test_check_tries_the_environment_the_paths_and_an_all_reduce():
    findings = {finding.subject: finding for finding in hpcml.check(cpus(2))}
    assert all(finding.passed for finding in findings.values())
    assert findings["all-reduce"].detail == "over 2 worker(s)"
