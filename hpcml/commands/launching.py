"""What the commands that start work have in common."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from hpcml.cluster import launch
from hpcml.errors import RunError
from hpcml.lease import Lease
from hpcml.runs.jobs import Job, JobRecord, Jobs
from hpcml.runs.profile import Profile
from hpcml.runs.squeue import NO_ANSWER

On = str | Path | Profile | None
"""A profile's name, its file or the profile itself. None is this machine."""

_REFRESH_SECONDS = 2.0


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
        with _progress_bar(record.target.name, fraction_done):
            launch.finish(job, ours=not live)
    return Outcome(record.target, "finished", job.record.id)


def preview(resources: str, script: str | None) -> str:
    return f"# Resources: {resources}\n" + (f"\n{script}\n" if script else "")


@contextmanager
def _progress_bar(label: str, fraction_done: Callable[[], float]) -> Iterator[None]:
    """Read from the folder, so it is the same wherever the work runs."""
    console = Console(stderr=True)
    if not (console.is_terminal or console.is_jupyter):
        yield
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    ended = threading.Event()
    with Progress(*columns, console=console, refresh_per_second=1, transient=True) as progress:
        bar = progress.add_task(label, total=1)

        def follow() -> None:
            while not ended.wait(_REFRESH_SECONDS):
                progress.update(bar, completed=fraction_done())

        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            ended.set()
