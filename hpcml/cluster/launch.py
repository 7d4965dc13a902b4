"""Starting a job, here or on Slurm, unless one is already at work on the same folder."""

import math
import os
import re
import secrets
import shutil
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from hpcml.cluster.plan import Plan
from hpcml.cluster.supervisor import supervise
from hpcml.errors import InputError, RunError
from hpcml.lease import Lease
from hpcml.runs.jobs import Job, JobRecord, Jobs
from hpcml.runs.records import LIVE
from hpcml.runs.squeue import slurm

_TASKS_PER_ARRAY_SLOT = 8
"""Enough to even out unequal pieces, and few enough for sites' limits on queued jobs."""
_CANCEL_SECONDS = 60


def array_shares(job: JobRecord, plan: Plan, pieces: Sequence[str]) -> list[list[str]] | None:
    """The pieces of each task, if the profile asks for an array and there is work for more than one."""
    if job.profile.array is None:
        return None
    tasks = min(
        math.ceil(len(pieces) / (plan.lanes * plan.at_once)), _TASKS_PER_ARRAY_SLOT * job.profile.array
    )
    return [list(pieces[task::tasks]) for task in range(tasks)] if tasks > 1 else None


def check_launch(job: JobRecord, after: str | None, *paths: Path) -> None:
    if job.profile.launcher == "slurm":
        from hpcml.cluster.slurm import check_paths

        check_paths([job.target, *paths])
    elif after is not None:
        raise InputError("--after queues behind a Slurm job, so it needs --on with a Slurm profile")


def describe(jobs: Jobs, job: JobRecord, after: str | None) -> str | None:
    """The sbatch script that `start` would submit."""
    if job.profile.launcher != "slurm":
        return None
    from hpcml.cluster.slurm import script

    return script(jobs.next_path(), _named(job), after)


def _named(job: JobRecord) -> JobRecord:
    label = re.sub(r"[^A-Za-z0-9_.-]+", "-", job.target.name)[:40]
    return job.model_copy(update={"name": f"hpcml-{label}-{secrets.token_hex(3)}"})


def start(jobs: Jobs, record: JobRecord, after: str | None, running: ExitStack) -> Job:
    """Make a job that others see as live. The caller holds the lease of `jobs`.

    A Slurm job is submitted. Any other counts as live until `running` closes, and `finish` does its work.
    """
    record, folder = _named(record), jobs.next_path()
    shutil.rmtree(folder, ignore_errors=True)  # What a command that was killed at this point left.
    if record.profile.launcher == "slurm":
        from hpcml.cluster.slurm import submit

        record.write(folder / "job.json")
        try:
            record.id = submit(folder, record, after)
        except InputError:
            shutil.rmtree(folder)
            raise
    else:
        running.enter_context(Lease(folder / "part-0"))
        record.id = f"{os.getpid()} on {socket.gethostname()}"
    record.write(folder / "job.json")
    return Job(folder)


def finish(job: Job, ours: bool) -> None:
    """Do the job's work or wait for it. Raises unless it ends with all done."""
    if ours and not job.on_slurm:
        state = "done" if supervise(job.parts[0]) else "interrupted"
    else:
        state = _wait(job, math.inf)
    if state == "failed":
        raise RunError(job.error())
    if state != "done":
        raise RunError("stopped, with the work so far saved: repeat the command to go on")


def _wait(job: Job, seconds: float) -> str:
    began = time.monotonic()
    while (state := job.state()) in LIVE and (waited := time.monotonic() - began) < seconds:
        time.sleep(min(0.5 + waited / 30, 30))  # Long jobs should not keep the controller busy.
    return state


def cancel(job: Job) -> None:
    """Let it save first: Slurm's own signal leaves only a few seconds for that."""
    job.cancel_file.touch()
    if job.on_slurm:
        with suppress(RunError):  # Without Slurm, the file alone stops the job as soon as it starts.
            slurm("scancel", "--state=PENDING", f"--name={job.record.name}")
    if _wait(job, _CANCEL_SECONDS) in LIVE:
        if not job.on_slurm:
            raise RunError(f"{job.label} has been told to stop, and is still finishing its step")
        slurm("scancel", f"--name={job.record.name}")
        _wait(job, _CANCEL_SECONDS)
