"""Real signals to real processes. Whatever happens, a run ends with the bits of an undisturbed one."""

import os
import signal
import subprocess

import pytest

import hpcml
from hpcml.engine import checkpoints
from hpcml.runs.folder import Run
from tests import soak
from tests.support import (
    cli,
    kill_one,
    processes_in,
    results,
    saved_steps,
    start_cli,
    wait_for_more_saved,
    wait_until,
)

SLOW = "task.step_seconds=0.04"
ONE_CPU = hpcml.Profile(cpus_per_node=1)


def test_sigkill_mid_epoch_then_the_same_command_gives_the_same_bits(recipe):
    words = "train", recipe, SLOW, "model.batch_norm=true", "batch_size=5", "epochs=2", "--run", "run"
    command = start_cli(*words)
    wait_for_more_saved("run")
    command.kill()
    command.wait()
    assert 0 < saved_steps("run") < 40, "in the first epoch"
    assert hpcml.status("run")[0].state == "interrupted"
    cli(*words)
    assert results("run") == results(
        hpcml.train(recipe, {"model.batch_norm": True, "batch_size": 5, "epochs": 2})
    )


@pytest.mark.parametrize("seeds", [1, 2])
def test_ctrl_c_saves_the_step_that_it_reached(recipe, tmp_path, seeds):
    command = start_cli(
        "train", recipe, "task.step_seconds=0.1", "checkpoint_seconds=999", "--seeds", seeds, "--run", "run"
    )
    wait_until(lambda: list(tmp_path.glob("run/members/*/member.json")))
    command.send_signal(signal.SIGINT)
    assert "repeat the command" in command.communicate()[1]
    assert command.returncode == 1 and 0 < saved_steps("run") < 48
    assert hpcml.status("run")[0].state == "interrupted" and not processes_in(tmp_path)
    assert results(hpcml.resume("run", on=ONE_CPU)) == results(hpcml.train(recipe, seeds=seeds, on=ONE_CPU))


def test_a_second_command_names_the_live_job_and_starts_nothing(recipe):
    slow = {"task.step_seconds": 1}
    command = start_cli("train", recipe, "task.step_seconds=1", "--run", "run")
    wait_for_more_saved("run")
    second = hpcml.train(recipe, slow, run="run")
    assert second.action == "already running" and second.job.startswith(str(command.pid))
    with pytest.raises(hpcml.InputError, match="is at work"):
        hpcml.train(recipe, slow, run="run", seeds=2)
    with pytest.raises(hpcml.InputError, match="not finished"):
        hpcml.clean("run")
    assert hpcml.status("run")[0].state == "running" and len(Run("run").jobs.all()) == 1
    hpcml.cancel("run")
    assert command.wait() == 1


@pytest.mark.faults
def test_a_killed_worker_driver_or_head_restarts_by_itself(recipe, tmp_path):
    command = start_cli("train", recipe, "task.step_seconds=0.1", "--seeds", 2, "--cpus", 2, "--run", "run")
    for count, victim in enumerate(["ray::train_in_worker", "hpcml.cluster.driver", "/gcs_server "], start=1):
        wait_for_more_saved("run")
        kill_one(tmp_path, victim)
        wait_until(lambda count=count: hpcml.status("run")[0].restarts == count)
    assert command.wait() == 0 and not processes_in(tmp_path)
    assert results("run") == results(hpcml.train(recipe, seeds=2, on=ONE_CPU))


def test_a_killed_command_takes_its_ray_with_it(recipe, tmp_path):
    command = start_cli("train", recipe, "task.step_seconds=1", "--seeds", 2, "--cpus", 2, "--run", "run")
    wait_for_more_saved("run")
    assert len(processes_in(tmp_path)) > 5
    command.kill()
    wait_until(lambda: not processes_in(tmp_path), seconds=5)


@pytest.mark.faults
def test_a_killed_ddp_worker_restarts_its_team(recipe, tmp_path):
    options = "model.batch_norm=true", "--workers", 2, "--cpus", 2, "--run"
    command = start_cli("train", recipe, SLOW, *options, "run")
    wait_for_more_saved("run")
    kill_one(tmp_path, "ray::RayTrainWorker")
    assert command.wait() == 0 and hpcml.status("run")[0].restarts == 1
    cli("train", recipe, *options, "undisturbed")
    assert results("run") == results("undisturbed")


@pytest.mark.faults
def test_a_worker_that_always_dies_is_given_up_on(recipe):
    stderr = cli(
        "train", recipe, "task.fault=death", "--seeds", 2, "--cpus", 2, "--run", "run", expect=1
    ).stderr
    assert "its process died" in stderr
    assert [member.state for member in hpcml.status("run")[0].members] == ["failed", "failed"]


@pytest.mark.faults
def test_a_short_soak(tmp_path):
    assert soak.soak(tmp_path, kills=8, seed=0).kills == 8


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("free_bytes", [0, 100_000])
def test_a_full_disk_is_a_clear_error_and_leaves_the_last_checkpoint_whole(recipe, small_disk, free_bytes):
    keys = {"schedule": "constant", "model.width": 2000}
    run = hpcml.train(recipe, keys | {"epochs": 3}, run=small_disk / "run").path
    space = os.statvfs(small_disk)
    (small_disk / "ballast").write_bytes(bytes(space.f_bavail * space.f_frsize - free_bytes))
    stderr = cli("train", recipe, "schedule=constant", "model.width=2000", "--run", run, expect=1).stderr
    assert stderr.startswith("hpcml: no space left") and stderr.count("\n") == 1
    assert checkpoints.latest(Run(run).members()[0].checkpoints, pytest.fail).values["step"] == 24
    (small_disk / "ballast").unlink()
    assert results(hpcml.train(recipe, keys, run=run)) == results(hpcml.train(recipe, keys))
