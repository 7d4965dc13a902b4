"""The JSON files of a run folder."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt

from hpcml.files import read_json, write_json
from hpcml.options import Options
from hpcml.runs.space import Sweep
from hpcml.stores.schema import Schema

State = Literal["pending", "running", "interrupted", "failed", "done"]
LIVE = ("pending", "running")


class Record(Options):
    model_config = ConfigDict(frozen=False, use_attribute_docstrings=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate(read_json(path))

    def write(self, path: Path) -> None:
        write_json(path, self.model_dump(mode="json"))


class Counts(Record):
    """How much to train. These are no part of a run's identity."""

    seeds: PositiveInt = 1
    ensemble: NonNegativeInt = 0
    """Seeds for a sweep's winner."""
    trials: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    """A sweep starts no trial once it has searched for this long."""


class RunRecord(Record):
    """run.json"""

    format_version: int
    name: str
    """Of the recipe."""
    data_fingerprint: str
    data_checksum: str | None
    """Unknown while the run is queued behind the store's simulation."""
    data_schema: Schema
    code: dict[str, str]
    """The digest of each of the user's files."""
    warm_start: list[str] = []
    """The digests of the weights that members start from."""
    score_name: str
    schedule_epochs: int
    """The schedule keeps the length that it was created with."""
    sweep: Sweep | None
    counts: Counts
    jobs: list[dict[str, Any]] = []
    """When, where and with which versions each job was started."""


class Layout(Record):
    """What bit-identical results depend on, beside hardware and software."""

    device: str
    workers: int
    threads: int


class MemberRecord(Record):
    """members/NAME/member.json: a summary for `status`. Training resumes from the checkpoints alone."""

    state: State = "pending"
    epoch: float = 0
    """Epochs trained, saved or not."""
    saved_steps: int = 0
    seconds: float = 0
    best_score: float | None = None
    best_epoch: int | None = None
    stopped_early: bool = False
    layout: Layout | None = None
    shortcuts: list[str] = []
    notes: list[str] = []
    error: str | None = None


class Trial(Record):
    """trials/NUMBER.json: all that a search remembers."""

    number: int
    values: dict[str, Any]
    state: Literal["running", "pruned", "failed", "done"] = "running"
    seeds: int = 0
    """How many seeds the last score is the mean of."""
    scores: dict[int, float] = {}
    """By epoch, at each rung reached."""
    clock: float = 0
    """How many seconds the whole search had run when this was written."""
    error: str | None = None

    @property
    def epoch(self) -> int:
        return max(self.scores, default=0)

    @property
    def score(self) -> float | None:
        return self.scores.get(self.epoch)
