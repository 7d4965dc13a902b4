"""What the commands that start work have in common."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hpcml.cluster import launch
from hpcml.commands.progress import shown_progress
from hpcml.errors import RunError
from hpcml.lease import Lease
from hpcml.runs.jobs import Job, JobRecord, Jobs
from hpcml.runs.profile import Profile
from hpcml.runs.squeue import NO_ANSWER

On = str | Path | Profile | None
"""A profile's name, its file or the profile itself. None is this machine."""


@dataclass(frozen=True)
class Outcome:
    """What a command did. It serves as the path of its run or store."""

    path: Path
    action: Literal["finished", "skipped", "submitted", "already running", "dry run"]
    job: str | None = None
    """The job that is at work on it."""
    preview: str | None = None
    """What a dry run would have done."""

    def __fspath__(self) -> str:
        return str(self.path)


def launch_once(
    jobs: Jobs,
    prepare: Callable[[Job | None], JobRecord | None],
    fraction_done: Callable[[], float],
    after: str | None,
    wait: bool,
) -> Outcome:
    """Start a job unless one is live. Do the work of our own local job; wait for any other only if asked to.

    `prepare` gets the live job, if any, while no other command can start one. It returns None if all is done.
    """
    with ExitStack() as running:
        with Lease(jobs.path):
            live = jobs.live()
            if live and not live.has_heartbeat() and live.queue() in (None, [NO_ANSWER]):
                raise RunError(
                    f"{live.label} may still be queued, and Slurm cannot be asked: "
                    "try again later, or give that job up with `hpcml cancel`"
                )
            if (record := prepare(live)) is None:
                return Outcome(jobs.path.parent, "skipped")
            job = live or launch.start(jobs, record, after, running)
        if not wait and (live or job.on_slurm):
            return Outcome(record.target, "already running" if live else "submitted", job.record.id)
        with shown_progress(record.target.name, fraction_done):
            launch.finish(job, ours=not live)
    return Outcome(record.target, "finished", job.record.id)


def preview(resources: str, script: str | None) -> str:
    return f"# Resources: {resources}\n" + (f"\n{script}\n" if script else "")
