"""Watching and managing runs. Only the folder is needed: no torch, no Ray, and Slurm only if it is there."""

import time
from collections.abc import Iterator
from pathlib import Path

from hpcml.errors import InputError
from hpcml.files import StrPath
from hpcml.lease import Lease
from hpcml.runs.folder import DEFAULT_ROOT, Run, find_runs
from hpcml.runs.jobs import Jobs, store_jobs
from hpcml.runs.reproduction import Reproduction
from hpcml.runs.status import RunStatus, run_status

_FOLLOW_SECONDS = 1.0


def status(*runs: StrPath) -> list[RunStatus]:
    """Of the given runs or folders of runs; by default, of all in ./runs."""
    if not runs:
        return [run_status(Run(path)) for path in find_runs(DEFAULT_ROOT)]
    found = (find_runs(given) or find_runs(given / DEFAULT_ROOT) or [given] for given in map(Path, runs))
    return [run_status(Run(path)) for paths in found for path in paths]


def _jobs(target: StrPath) -> Jobs:
    path = Path(target).expanduser().resolve()
    if Reproduction(path).file.exists():
        return Reproduction(path).jobs
    return store_jobs(path) if store_jobs(path).path.is_dir() else Run(target).last_jobs()


def logs(run: StrPath, follow: bool = False) -> Iterator[str]:
    """The text of each job's logs, for a run or a store. With `follow`, until no job is live."""
    jobs, positions, previous = _jobs(run), dict[Path, int](), None
    while True:
        live = follow and jobs.live()
        for path in (path for job in jobs.all() for path in job.logs()):
            with path.open(encoding="utf-8", errors="replace") as file:
                file.seek(positions.get(path, 0))
                text = file.read()
                positions[path] = file.tell()
            if text:
                yield text if path == previous else f"==> {path.relative_to(jobs.path.parent)} <==\n{text}"
                previous = path
        if not live:
            return
        time.sleep(_FOLLOW_SECONDS)


def cancel(run: StrPath) -> str | None:
    """Stop the job at work on a run or a store, once it has saved. Returns that job, if there was one."""
    from hpcml.cluster import launch

    job = _jobs(run).live()
    if job:
        launch.cancel(job)
    return job.label if job else None


def clean(run: StrPath) -> int:
    """Drop a finished run's checkpoints, after which it trains no further. Returns the bytes freed."""
    opened = Run(run)
    with Lease(opened.jobs.path):
        left = opened.unfinished_members()
        if (
            opened.jobs.live()
            or not opened.is_searched()
            or any(one.record().state != "failed" for one in left)
        ):
            raise InputError(f"{opened.path} is not finished, and needs its checkpoints to go on")
        return sum(member.drop_checkpoints() for member in opened.all_members() if member not in left)
