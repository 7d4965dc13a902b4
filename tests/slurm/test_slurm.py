"""On a real two-node Slurm, started by cluster.py. The tests run on node1."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hpcml
from hpcml.runs.folder import Run
from hpcml.runs.squeue import slurm
from hpcml.stores.store import Store
from tests.support import (
    ROOT,
    TOY,
    cli,
    processes_in,
    results,
    saved_steps,
    title,
    wait_for_more_saved,
    wait_until,
    write_yaml,
)

pytestmark = pytest.mark.slurm
HERE = hpcml.Profile(cpus_per_node=1)
ON_NODE1 = {"nodelist": "node1"}


def site(**keys):
    return hpcml.Profile(**{"launcher": "slurm", "time": "10", "warning_seconds": 30, **keys})


def queue():
    return slurm("squeue", "--noheader", "--array", "--format=%T").split()


def state(run):
    return hpcml.status(run)[0].state


@pytest.fixture(autouse=True)
def _nothing_is_left_running(tmp_path):
    yield
    try:
        wait_until(lambda: not queue(), seconds=40)
    finally:
        slurm("scancel", "--me")
    assert not processes_in(tmp_path)
    others = subprocess.run(
        ["srun", "--chdir=/", "-w", "node2", "ps", "-eo", "args"], capture_output=True, text=True
    )
    assert "slurmd" in others.stdout and "ray" not in others.stdout and "hpcml" not in others.stdout


def test_two_node_ddp_matches_local_ddp_after_each_kind_of_kill(recipe, tmp_path):
    keys = {"model.batch_norm": True, "epochs": 25}
    run = hpcml.train(recipe, keys | {"task.step_seconds": 0.05}, workers=2, on=site(nodes=2), run="run")
    victims = [("node1", "ray::RayTrainWorker"), ("node1", "hpcml.cluster.driver"), ("node1", "/gcs_server ")]
    for node, victim in [*victims, ("node2", "raylet/raylet ")]:
        wait_for_more_saved(run)
        assert_ray_keeps_to_itself(run.path)
        restarts = hpcml.status(run)[0].restarts
        kill = f"from tests.support import *; kill_one(Path({str(tmp_path)!r}), {victim!r})"
        subprocess.run(["srun", f"--chdir={ROOT}", "-w", node, sys.executable, "-c", kill], check=True)
        wait_until(lambda restarts=restarts: hpcml.status(run)[0].restarts > restarts)
    wait_until(lambda: state(run) == "done")
    assert "8.8.8.8" not in "".join(hpcml.logs(run)), "Ray looked for a route to the internet"
    assert {log.name for log in run.path.glob("jobs/001/part-0/*.log")} == {"node1.log", "node2.log"}
    assert results(run) == results(hpcml.train(recipe, keys, workers=2, on=hpcml.Profile(cpus_per_node=2)))


def assert_ray_keeps_to_itself(run):
    (invitation,) = run.glob("jobs/*/part-0/head-*.json")
    token = json.loads(invitation.read_text())["token"]
    assert len(token) == 64 and invitation.stat().st_mode & 0o077 == 0
    assert token not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)
    for file in [*run.glob("jobs/**/*"), *Path("/tmp").glob("hpcml-*/**/*")]:
        if file.is_file() and file != invitation:
            assert token.encode() not in file.read_bytes() and b"8.8.8.8" not in file.read_bytes(), file


def test_two_jobs_share_both_nodes_a_sweep_and_a_check(recipe, tmp_path):
    space = write_yaml(tmp_path / "space.yaml", lr={"log_uniform": [1e-3, 0.1]})
    run = hpcml.sweep(recipe, {"task.step_seconds": 0.1}, space=space, trials=6, ensemble=2, on=site(nodes=2))
    findings = {finding.subject: finding for finding in hpcml.check(site(nodes=2))}
    assert all(finding.passed for finding in findings.values())
    assert findings["shared paths"].detail.endswith("node1, node2")
    wait_until(lambda: state(run) == "done")
    assert len(Run(run).trials()) == 6 and len(hpcml.load(run).models) == 2
    assert hpcml.status(run)[0].restarts == 0


def test_a_ten_seed_ensemble_goes_as_a_capped_array_from_an_awkward_path(recipe, tmp_path):
    folder = tmp_path / 'it\'s a "run" $(touch oops) `touch oops` #1; x'
    write_yaml(tmp_path / "site.yaml", launcher="slurm", array=2)
    words = "train", recipe, "--seeds", 10, "--on", "site.yaml", "--run", folder
    assert "Submitted job" in cli(*words).stdout
    job = hpcml.status(folder)[0].job
    assert f"already has a live job, {job}" in cli(*words).stdout
    most = 0
    while states := queue():
        most = max(most, states.count("RUNNING"))
    assert most == 2 and len(Run(folder).jobs.last().parts) == 10 and state(folder) == "done"
    assert results(folder) == results(hpcml.train(recipe, seeds=10, on=HERE))
    assert not list(tmp_path.rglob("oops"))


def test_the_time_limit_requeues_with_everything_saved(recipe):
    """Slurm looks at its clocks twice a minute, so the warning comes 30 to 60 s after the start."""
    keys = {"task.fault": "slow until requeued", "checkpoint_seconds": 999}
    run = hpcml.train(
        recipe, keys, seeds=2, on=site(time="2", warning_seconds=60, cpus_per_node=2), wait=True
    )
    assert hpcml.status(run)[0].restarts == 1
    assert Run(run).jobs.last().parts[0].record().progress > 0, "saved before the requeue"
    assert results(run) == results(hpcml.train(recipe, seeds=2, on=HERE))


def test_preemption_requeue_a_killed_task_and_scancel_lose_nothing(recipe, tmp_path):
    keys = {"task.step_seconds": 0.1, "epochs": 30}
    run = hpcml.train(recipe, keys, seeds=2, on=site(cpus_per_node=2, sbatch=ON_NODE1))

    def preempt():
        slurm("sbatch", "--partition=urgent", "--nodelist=node1", "--cpus-per-task=4", "--wrap=sleep 1")

    def kill_task():
        tasks = (one for one in processes_in(tmp_path) if title(one).startswith(sys.executable))
        next(task for task in tasks if "submitit.core._submit" in title(task)).kill()

    for count, disturb in enumerate(
        [preempt, lambda: slurm("scontrol", "requeue", run.job), kill_task], start=1
    ):
        wait_for_more_saved(run)
        disturb()
        wait_until(lambda count=count: hpcml.status(run)[0].restarts == count)
    wait_for_more_saved(run)
    slurm("scancel", run.job)
    wait_until(lambda: not queue())
    assert state(run) == "interrupted" and saved_steps(run) < 480
    assert hpcml.resume(run, wait=True).job != run.job
    assert results(run) == results(hpcml.train(recipe, {"epochs": 30}, seeds=2, on=HERE))


def test_cancel_saves_first_and_the_run_resumes_on_another_profile(recipe, monkeypatch):
    run = hpcml.train(recipe, {"task.step_seconds": 0.2, "checkpoint_seconds": 999}, on=site())
    wait_until(lambda: hpcml.status(run)[0].members[0].state == "running")
    assert hpcml.status(run)[0].job_time_left
    with monkeypatch.context() as patch:  # As when the controller is down.
        patch.setenv("SLURM_CONF", "/dev/null")
        assert hpcml.resume(run).action == "already running"
    assert hpcml.cancel(run) == f"Slurm job {run.job}"
    assert not queue() and state(run) == "interrupted" and saved_steps(run) > 0
    assert results(hpcml.resume(run, on=HERE)) == results(hpcml.train(recipe))


def test_training_queues_behind_a_simulation_array():
    keys = {"samples": 64, "cells": 32}
    simulation = hpcml.simulate("reionization", "queued.zarr", keys, on=site(array=2))
    overrides = {"data": simulation.path, "epochs": 2}
    run = hpcml.train("reionization/se-cnn", overrides, on=site(), after=simulation.job)
    assert state(run) == "pending"
    assert "done" in "".join(hpcml.logs(run, follow=True)) and state(run) == "done"
    here = hpcml.simulate("reionization", "here.zarr", keys, on=HERE)
    assert Run(run).record.data_checksum == Store(simulation).checksum == Store(here).checksum


def test_a_queued_job_runs_the_code_that_was_submitted(recipe, tmp_path, monkeypatch):
    package = shutil.copytree(Path(hpcml.__file__).parent, tmp_path / "checkout/hpcml")
    mine = shutil.copy(TOY, tmp_path / "mine.py")
    write_yaml(tmp_path / "held.yaml", launcher="slurm", sbatch={"hold": True})
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    cli("train", recipe, f"task.class={mine}:Toy", "--on", "held.yaml", "--run", "run")
    for edited in (mine, package / "engine/member.py"):
        edited.write_text("raise SystemExit('edited')")
    slurm("scontrol", "release", hpcml.status("run")[0].job)
    wait_until(lambda: not queue())
    assert state("run") == "done"


@pytest.mark.parametrize(
    ("keys", "profile", "cause"),
    [
        ({"task.fault": "nan"}, {}, "diverged"),
        ({"task.fault": "death"}, {}, "died"),
        ({}, {"setup": ["exit 3"]}, "ended before hpcml began"),
    ],
)
def test_a_job_that_keeps_failing_stops_with_its_cause(recipe, keys, profile, cause):
    with pytest.raises(hpcml.RunError, match=cause):
        hpcml.train(recipe, keys, on=site(**profile), run="run", wait=True)
    (status,) = hpcml.status("run")
    assert status.state == "failed" and cause in status.error


@pytest.mark.parametrize("keys", [{"partition": "nowhere"}, {"cpus_per_node": 64}, {"nodes": 3}])
def test_what_slurm_can_never_grant_is_refused_at_once(recipe, keys):
    with pytest.raises(hpcml.InputError, match="Slurm"):
        hpcml.train(recipe, on=site(**keys), run="run")
    assert not queue() and state("run") == "interrupted"
