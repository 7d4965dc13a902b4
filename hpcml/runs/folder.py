"""The run folder, which is the truth about a run."""

import copy
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from hpcml.errors import InputError
from hpcml.files import StrPath, check_format, read_json, write_atomic
from hpcml.lease import Lease
from hpcml.runs import yamlio
from hpcml.runs.jobs import Jobs
from hpcml.runs.provenance import provenance
from hpcml.runs.recipe import Recipe
from hpcml.runs.records import MemberRecord, RunRecord, State, Trial
from hpcml.runs.standings import Standings

FORMAT_VERSION = 1
DEFAULT_ROOT = Path("runs")
REPRODUCTION_FILE = "reproduction.json"


@dataclass(frozen=True)
class MemberFolder:
    """One seed of a run or of a trial."""

    path: Path
    overrides: Mapping[str, Any]
    """How its recipe differs from the run's."""

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def weights(self) -> Path:
        return self.path / "weights.safetensors"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    def record(self) -> MemberRecord:
        try:
            return MemberRecord.read(self.path / "member.json")
        except FileNotFoundError:
            return MemberRecord()

    def write(self, record: MemberRecord) -> None:
        record.write(self.path / "member.json")

    def mark(self, state: State, error: str | None = None) -> None:
        """For a process that is not training the member."""
        with Lease(self.path):
            self.write(self.record().model_copy(update={"state": state, "error": error}))

    def has_reached(self, epoch: int) -> bool:
        """Whether it has trained and saved that far, or has stopped for good before."""
        record = self.record()
        return record.state in ("done", "interrupted") and (record.stopped_early or record.epoch >= epoch)

    def history(self) -> list[dict[str, float]]:
        """One entry for each epoch. A line that is still being written is left out."""
        lines = self.metrics.read_text().split("\n")[:-1] if self.metrics.exists() else []
        return [json.loads(line) for line in lines]

    def drop_checkpoints(self) -> int:
        """Returns the bytes freed."""
        freed = sum(file.stat().st_size for file in self.checkpoints.glob("*"))
        shutil.rmtree(self.checkpoints, ignore_errors=True)
        return freed

    def keep_only_curves(self) -> None:
        """For a trial that is out of the running: a large sweep would otherwise use up an inode quota."""
        self.drop_checkpoints()
        for file in (self.weights, *self.path.glob("events.out.*")):
            file.unlink(missing_ok=True)


class Run:
    """A run folder as it was when opened; members, trials and jobs are read afresh each time."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).expanduser().resolve()
        if not self.exists(self.path):
            raise InputError(f"there is no run at {str(Path(path))!r}{_hint(Path(path))}")
        values = read_json(self.path / "run.json")
        check_format(self.path, values["format_version"], FORMAT_VERSION)
        self.record = RunRecord.model_validate(values)
        self.jobs = Jobs(self.path / "jobs")
        self.code = self.path / "code"
        self._standings: Standings | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @staticmethod
    def exists(path: Path) -> bool:
        return (path / "run.json").is_file()

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.parse(yamlio.read_mapping(self.path / "recipe.yaml"))

    def save(self) -> None:
        self.record.write(self.path / "run.json")

    def note_job(self, folder: Path) -> None:
        """Record where a job that is about to start comes from. One that Slurm refused gives way to it."""
        name = os.path.relpath(folder, self.path)
        earlier = [job for job in self.record.jobs if job["folder"] != name]
        self.record.jobs = [*earlier, {"folder": name, **provenance()}]
        self.save()

    def last_jobs(self) -> Jobs:
        """Where its latest job is: among its own, or among those of the reproduction that it is part of."""
        noted = self.record.jobs[-1]["folder"] if self.record.jobs else "jobs/001"
        above = self.path.parent.parent
        return (
            Jobs(above / "jobs")
            if noted.startswith("..") and (above / REPRODUCTION_FILE).exists()
            else self.jobs
        )

    def members(self, trial: Trial | None = None, seeds: int | None = None) -> list[MemberFolder]:
        """The run's own seeds, or those of one trial."""
        prefix, values = (f"trial-{trial.number:04d}-", trial.values) if trial else ("", {})
        first = self.recipe.seed
        return [
            MemberFolder(self.path / "members" / f"{prefix}seed-{seed}", {**values, "seed": seed})
            for seed in range(first, first + (seeds or self.record.counts.seeds))
        ]

    def final_members(self) -> list[MemberFolder]:
        """Those that make the run's prediction: all its seeds, or those of a sweep's winner."""
        if self.record.sweep is None:
            return self.members()
        winner, counts = self.winner(), self.record.counts
        return self.members(winner, max(counts.seeds, counts.ensemble)) if winner else []

    def all_members(self) -> list[MemberFolder]:
        searched = [member for trial in self.standings().trials for member in self.members(trial)]
        return list({member.name: member for member in searched + self.final_members()}.values())

    def unfinished_members(self) -> list[MemberFolder]:
        return [member for member in self.final_members() if not member.has_reached(self.recipe.epochs)]

    def trials(self) -> list[Trial]:
        trials = map(Trial.read, (self.path / "trials").glob("*.json"))
        return sorted(trials, key=lambda trial: trial.number)

    def standings(self) -> Standings:
        return self._standings or Standings(self.trials(), self.record.counts)

    def snapshot(self) -> "Run":
        """A copy that reads the trials once, for asking many questions of a large sweep."""
        run = copy.copy(self)
        run._standings = self.standings()
        return run

    def save_trial(self, trial: Trial) -> None:
        trial.write(self.path / "trials" / f"{trial.number:04d}.json")

    def clear_trial(self, trial: Trial) -> None:
        for member in self.members(trial):
            shutil.rmtree(member.path, ignore_errors=True)

    def winner(self) -> Trial | None:
        return self.standings().winner

    def is_searched(self) -> bool:
        return self.record.sweep is None or self.standings().is_over

    def is_finished(self) -> bool:
        return self.is_searched() and bool(self.final_members()) and not self.unfinished_members()


def write_recipe(path: Path, recipe: Recipe) -> None:
    write_atomic(path, yamlio.dump(recipe.model_dump(mode="json")))


def find_runs(folder: Path) -> list[Path]:
    return sorted(file.parent for file in folder.glob("*/run.json"))


def _hint(missing: Path) -> str:
    if (missing / "zarr.json").exists():
        return ", but a store: see `hpcml info` or `hpcml logs`"
    runs = {path.name: path for path in (*find_runs(DEFAULT_ROOT), *find_runs(missing.parent))}
    nearest = get_close_matches(missing.name, runs, n=1)
    return f": did you mean {str(runs[nearest[0]])!r}?" if nearest else ""
