"""The jobs that have worked on a run or a store. A job has one part, or one for each array task."""

import secrets
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import PositiveInt

from hpcml.files import write_atomic
from hpcml.lease import Lease
from hpcml.runs.profile import Profile
from hpcml.runs.records import LIVE, Record, State
from hpcml.runs.squeue import NO_ANSWER, QueueEntry, squeue


class JobRecord(Record):
    """job.json"""

    kind: Literal["simulate", "train", "check", "reproduce"]
    target: Path
    """The store, the run or the reproduction."""
    profile: Profile
    workers: PositiveInt = 1
    max_threads: int | None = None
    members_per_gpu: int = 1
    """Or trials, or simulating processes. 0 if the work has no use for a GPU."""
    shares: list[list[str]] | None = None
    """In an array, the members or shards of each part."""
    name: str = ""
    """Unique, since Slurm reuses its ids."""
    id: str | None = None
    """Slurm's, or the host and process."""

    @property
    def part_count(self) -> int:
        return len(self.shares) if self.shares else 1


class PartRecord(Record):
    """part-N/part.json"""

    state: State = "pending"
    progress: int = 0
    stalls: int = 0
    """Requeues in a row that saved nothing new."""
    error: str | None = None


@dataclass(frozen=True)
class Part:
    job: "Job"
    index: int
    step: Path | None = None
    """In a reproduction, the store or the run at hand."""

    @property
    def target(self) -> Path:
        return self.step or self.job.record.target

    @property
    def path(self) -> Path:
        return self.job.path / f"part-{self.index}"

    @property
    def stop_file(self) -> Path:
        """While it exists, workers on every node save and leave."""
        return self.path / "stop"

    def owns(self, piece: str) -> bool:
        """Whether a member or a shard falls to this part."""
        shares = self.job.record.shares
        return shares is None or piece in shares[self.index]

    def should_stop(self) -> bool:
        return self.stop_file.exists() or self.job.cancel_file.exists()

    def count_restart(self) -> None:
        """A file each, since any node may count one."""
        write_atomic(self.path / "restarts" / secrets.token_hex(4), "")

    def restarts(self) -> int:
        return len(list(self.path.glob("restarts/[!.]*")))

    def record(self) -> PartRecord:
        try:
            return PartRecord.read(self.path / "part.json")
        except FileNotFoundError:
            return PartRecord()

    def update(self, **changes: object) -> PartRecord:
        record = self.record().model_copy(update=changes)
        record.write(self.path / "part.json")
        return record


@dataclass(frozen=True)
class Job:
    path: Path

    @cached_property
    def record(self) -> JobRecord:
        return JobRecord.read(self.path / "job.json")

    @property
    def parts(self) -> list[Part]:
        return [Part(self, index) for index in range(self.record.part_count)]

    @property
    def cancel_file(self) -> Path:
        return self.path / "cancelled"

    @property
    def on_slurm(self) -> bool:
        return self.record.profile.launcher == "slurm"

    @property
    def label(self) -> str:
        return f"{'Slurm job' if self.on_slurm else 'process'} {self.record.id}"

    def queue(self) -> list[QueueEntry] | None:
        """Its live entries in Slurm's queue, or None on a machine without Slurm."""
        queue = squeue(self.record.name) if self.on_slurm else []
        # Where Slurm is silent, the folder may still show that the job will do no more work.
        ended = all(part.record().state in ("done", "failed") for part in self.parts)
        ended = ended or (self.cancel_file.exists() and not self.has_heartbeat())
        return [] if queue == [NO_ANSWER] and ended else queue

    def has_heartbeat(self) -> bool:
        return any(Lease(part.path).is_held() for part in self.parts)

    def state(self) -> State:
        # The queue is asked first: a job that leaves it has written its records by then.
        queue = self.queue()
        if queue is not None and not queue and self.on_slurm:
            return self._ended_state()
        if self.has_heartbeat() or any(entry.is_running for entry in queue or []):
            return "running"
        awaited = queue is None and any(part.record().state == "pending" for part in self.parts)
        return "pending" if queue or (awaited and not self.cancel_file.exists()) else self._ended_state()

    def _ended_state(self) -> State:
        states = {part.record().state for part in self.parts}
        if states == {"done"}:
            return "done"
        return "failed" if "failed" in states or self._never_began() else "interrupted"

    def _never_began(self) -> bool:
        began = any(part.path.exists() for part in self.parts)
        return self.on_slurm and not began and not self.cancel_file.exists()

    def error(self) -> str | None:
        """Why it failed."""
        if self._never_began():
            return (
                f"{self.label} ended before hpcml began: it was cancelled, the job before it failed, "
                f"a setup line failed (see `hpcml logs`), or the nodes cannot see {self.path}"
            )
        return next(filter(None, (part.record().error for part in self.parts)), None)

    def logs(self) -> list[Path]:
        return sorted([*self.path.glob("slurm/*.out"), *self.path.glob("part-*/*.log")])


@dataclass(frozen=True)
class Jobs:
    """A folder with one numbered folder for each job. Its lease is held to add one."""

    path: Path

    def all(self) -> list[Job]:
        folders = (file.parent for file in self.path.glob("*/job.json"))
        return [Job(folder) for folder in sorted(folders, key=lambda folder: int(folder.name))]

    def last(self) -> Job | None:
        return next(reversed(self.all()), None)

    def live(self) -> Job | None:
        job = self.last()
        return job if job and job.state() in LIVE else None

    def next_path(self) -> Path:
        last = self.last()
        return self.path / f"{int(last.path.name) + 1 if last else 1:03d}"


def store_jobs(store: Path) -> Jobs:
    """Beside the store, whose own bytes do not depend on how it was made."""
    return Jobs(store.with_name(f"{store.name}.jobs"))
