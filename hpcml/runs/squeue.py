"""Asking Slurm about a job. `squeue` is right with or without an accounting database; `sacct` is not."""

import os
import shutil
import subprocess
from typing import NamedTuple

from hpcml.errors import RunError

_TIMEOUT_SECONDS = 20


class QueueEntry(NamedTuple):
    id: str
    state: str
    time_left: str
    reason: str

    @property
    def is_running(self) -> bool:
        return self.state in ("RUNNING", "COMPLETING")


NO_ANSWER = QueueEntry("", "UNKNOWN", "", "squeue did not answer")
"""In place of a job that may well be live, so that it is not submitted again."""


def slurm(*command: str) -> str:
    """The output of one of Slurm's commands."""
    # These hold a user's default filters, which could hide our job.
    env = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SCANCEL_"))}
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS, env=env)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunError(f"{command[0]} did not answer: {error}") from None
    if done.returncode:
        raise RunError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def squeue(name: str) -> list[QueueEntry] | None:
    """The jobs of this name that have not ended, or None on a machine without Slurm."""
    if not shutil.which("squeue"):
        return None
    try:
        lines = slurm("squeue", "--noheader", "--all", "--array", f"--name={name}", "--format=%i|%T|%L|%r")
    except RunError:
        return [NO_ANSWER]
    return [QueueEntry(*line.split("|", 3)) for line in lines.splitlines()]
