"""Proving that a profile works, before a long job depends on it."""

from dataclasses import dataclass
from typing import Any

from hpcml.cluster import launch
from hpcml.commands.launching import On, launch_once
from hpcml.errors import InputError, RunError
from hpcml.files import read_json
from hpcml.runs.folder import DEFAULT_ROOT
from hpcml.runs.jobs import JobRecord, store_jobs
from hpcml.runs.profile import Profile, minutes
from hpcml.runs.provenance import provenance

_MINUTES = 5


@dataclass(frozen=True)
class Finding:
    subject: str
    passed: bool
    detail: str
    """What was seen, or what to fix."""


def check(on: On = None) -> list[Finding]:
    """Run a short job with a worker for each GPU, or two for each node, and wait for it."""
    profile = Profile.load(on)
    if profile.launcher == "slurm" and minutes(profile.time) > _MINUTES:  # A short job starts sooner.
        profile = profile.model_copy(update={"time": str(_MINUTES), "warning_seconds": 30})
    record = JobRecord(kind="check", target=(DEFAULT_ROOT / "check").resolve(), profile=profile)
    launch.check_launch(record, None)
    jobs = store_jobs(record.target)
    if live := jobs.live():
        raise InputError(f"{live.label} is another check: wait for it, or cancel {DEFAULT_ROOT / 'check'}")
    try:
        launch_once(jobs, lambda _: record, lambda: 0, after=None, wait=True)
    except RunError as error:
        return [Finding("job", False, f"{error}. For its log: hpcml logs {DEFAULT_ROOT / 'check'}")]
    job = jobs.all()[-1]
    part = job.parts[0].path
    workers = [read_json(path) for path in sorted(part.glob("workers/*.json"))]
    return [Finding("job", True, f"{job.label} ran"), *_findings(workers, read_json(part / "expected.json"))]


def _findings(workers: list[dict[str, Any]], expected: dict[str, int]) -> list[Finding]:
    def finding(subject: str, passed: bool, seen: str, remedy: str) -> Finding:
        return Finding(subject, passed, seen if passed else f"{seen}: {remedy}")

    ours = provenance()["versions"]
    differing = sorted(
        {name for worker in workers for name in ours if worker["versions"][name] != ours[name]}
    )
    hosts = ", ".join(sorted({worker["host"] for worker in workers}))
    gpus = {worker["gpu"] for worker in workers} - {None}
    return [
        finding(
            "environment",
            not differing,
            f"the nodes have another version of {', '.join(differing)}"
            if differing
            else "the same versions as here",
            "install hpcml's environment on a shared file system, and check the profile's `setup` lines",
        ),
        finding(
            "shared paths",
            len(workers) == expected["workers"],
            f"{len(workers)} of {expected['workers']} workers wrote here, from {hosts}",
            "work in a folder that every node mounts at the same path",
        ),
        finding(
            "GPUs",
            len(gpus) in (0, len(workers)),
            f"{len(gpus)} distinct for {len(workers)} workers" if gpus else "none asked for",
            "do not set CUDA_VISIBLE_DEVICES in `setup`",
        ),
        finding(
            "all-reduce",
            all(worker["all_reduce"] for worker in workers),
            f"over {len(workers)} worker(s)",
            "the sum was wrong; on GPUs, try `export NCCL_P2P_DISABLE=1` under `setup`",
        ),
    ]
