"""Submitting a job to Slurm, through submitit."""

import io
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from contextlib import redirect_stderr
from pathlib import Path

import psutil
from submitit.core.utils import FailedJobError
from submitit.slurm.slurm import SlurmExecutor

from hpcml.cluster.allocation import run_task
from hpcml.cluster.plan import Resources
from hpcml.errors import InputError
from hpcml.runs.jobs import JobRecord
from hpcml.runs.profile import minutes
from hpcml.runs.provenance import PACKAGE_FOLDER
from hpcml.runs.squeue import slurm, squeue

# -P, or a folder named hpcml in the working directory would take the place of the job's own copy.
_PYTHON = f"{shlex.quote(sys.executable)} -P"
_NEVER = re.compile(r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|(QOS|Assoc)Max\w+PerJob")


class _Executor(SlurmExecutor):
    """Gives its script without submitting it, on machines without Slurm too."""

    @classmethod
    def affinity(cls) -> int:
        return 1

    def script(self, parts: int) -> str:
        self.parameters |= {"map_count": parts} if parts > 1 else {}
        return self._make_submission_file_text(self._submitit_command_str, "")


def check_paths(paths: Iterable[Path]) -> None:
    """Refuse what Slurm would misread, or the nodes could never see."""
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    for path in paths:
        if re.search(r"[%:\\]", str(path)) or not str(path).isprintable():
            raise InputError(f"Slurm would misread {str(path)!r}: use a path without %, :, \\ or line breaks")
        if next(mounts[folder] for folder in (path, *path.parents) if folder in mounts) in ("tmpfs", "ramfs"):
            raise InputError(
                f"the nodes cannot see {path}, which is in this machine's memory: use a shared folder"
            )


def _executor(folder: Path, job: JobRecord, after: str | None) -> _Executor:
    profile, resources = job.profile, Resources.requested(job.profile)
    if after is not None and not re.fullmatch(r"\d+(_\d+)?([:,]\d+(_\d+)?)*", after):
        raise InputError(f"--after takes Slurm job ids, not {after!r}")
    gpus = ":".join(filter(None, ["gpu", profile.gpu_type, str(resources.gpus)]))
    behind = (
        {"dependency": f"afterok:{after.replace(',', ':')}", "kill-on-invalid-dep": "yes"} if after else {}
    )
    executor = _Executor(folder / "slurm", python=_PYTHON)
    executor.update_parameters(
        job_name=job.name,
        partition=profile.partition,
        time=minutes(profile.time),
        nodes=profile.nodes,
        ntasks_per_node=1,
        cpus_per_task=resources.cpus,
        gres=gpus if resources.gpus else None,
        mem=profile.mem,
        account=profile.account,
        qos=profile.qos,
        constraint=profile.constraint,
        wckey=None,
        signal_delay_s=profile.warning_seconds,
        array_parallelism=profile.array or 1,
        stderr_to_stdout=True,
        additional_parameters={"requeue": True, **behind, **profile.sbatch},
        setup=[
            *profile.setup,
            f'export PYTHONPATH={shlex.quote(str(folder / "code"))}"${{PYTHONPATH:+:$PYTHONPATH}}"',
        ],
        # Since Slurm 22.05, srun does not inherit the job's CPUs for each task.
        srun_args=[f"--cpus-per-task={resources.cpus}", "--kill-on-bad-exit=1", *profile.srun],
        teardown=[f"exec {_PYTHON} -m hpcml.cluster.allocation {shlex.quote(str(folder))}"],
    )
    return executor


def script(folder: Path, job: JobRecord, after: str | None) -> str:
    return _executor(folder, job, after).script(job.part_count)


def submit(folder: Path, job: JobRecord, after: str | None) -> str:
    """Returns the job's id."""
    if not shutil.which("sbatch"):
        raise InputError("there is no sbatch here: submit from a login node of the cluster")
    executor = _executor(folder, job, after)
    # A queued job runs the code that was submitted, whatever happens to the installation meanwhile.
    shutil.copytree(PACKAGE_FOLDER, folder / "code" / "hpcml", ignore=shutil.ignore_patterns("__pycache__"))
    parts = range(job.part_count)
    try:
        with redirect_stderr(io.StringIO()):  # submitit echoes what it also raises.
            submitted = executor.map_array(run_task, [folder] * len(parts), parts)
    except FailedJobError as error:
        raise InputError(f"Slurm refused the job: {' '.join(str(error).split())}") from None
    # By default Slurm accepts a job that exceeds a limit, and leaves it pending for ever.
    if hopeless := [entry.reason for entry in squeue(job.name) or [] if _NEVER.match(entry.reason)]:
        asked = Resources.requested(job.profile)
        slurm("scancel", f"--name={job.name}")
        raise InputError(
            f"Slurm can never give {asked} for {job.profile.time} ({hopeless[0]}): "
            f"ask for less, or for another partition"
        )
    return submitted[0].job_id.partition("_")[0]
