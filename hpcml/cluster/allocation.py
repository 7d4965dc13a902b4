"""What runs inside a Slurm allocation: a task on each node, then the batch script's last line.

The choice to requeue is made in that last line, and not by submitit's signal handler, so that it is made
after everything is saved, and also when a task was killed outright.
"""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from hpcml.cluster import nodes
from hpcml.cluster.supervisor import supervise
from hpcml.cluster.work import Stalls, Work
from hpcml.errors import InputError, RunError
from hpcml.lease import Lease
from hpcml.runs.jobs import Job, Part
from hpcml.runs.squeue import slurm


def run_task(folder: Path, index: int) -> None:
    part = Part(Job(folder), index)
    for number in (signal.SIGUSR2, signal.SIGTERM, signal.SIGCONT):
        signal.signal(number, lambda *_: None)  # In place of submitit's; the supervisor sets its own.
    if int(os.environ["SLURM_PROCID"]):
        nodes.serve(part)
        return
    try:
        with Lease(part.path), suppress(InputError, RunError):  # The supervisor has recorded these.
            if "SLURM_RESTART_COUNT" in os.environ:
                part.count_restart()
            supervise(part)
    finally:
        if part.job.record.profile.nodes > 1:
            nodes.Invitation().send(part)


def conclude(folder: Path) -> int:
    """Requeue unfinished work. Returns the job's exit status, which jobs queued behind it go by."""
    part = Part(Job(folder), int(os.environ.get("SLURM_ARRAY_TASK_ID", 0)))
    array = os.environ.get("SLURM_ARRAY_JOB_ID")
    job_id = f"{array}_{part.index}" if array else os.environ["SLURM_JOB_ID"]
    record = part.record()
    if record.state == "done":
        return 0
    # A job that is no longer running was cancelled, or is being requeued by Slurm itself.
    ending = any(entry.id == job_id and entry.state != "RUNNING" for entry in part.job.queue() or [])
    if record.state == "failed" or part.job.cancel_file.exists() or ending:
        return 1

    stalls = Stalls(record.progress, record.stalls)
    if stalls.should_retry(Work.of(part).saved_progress()):
        part.update(state="pending", progress=stalls.progress, stalls=stalls.count)
        try:
            slurm("scontrol", "requeue", job_id)
        except RunError as error:
            part.update(state="interrupted", error=f"the job could not requeue itself ({error}): resume it")
    else:
        cause = "raise `time` in the profile" if record.state == "interrupted" else "see `hpcml logs`"
        part.update(
            state="failed", error=f"the job ended {stalls.count} times with nothing new saved: {cause}"
        )
    return 1


if __name__ == "__main__":
    sys.exit(conclude(Path(sys.argv[1])))
