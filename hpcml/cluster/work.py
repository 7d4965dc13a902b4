"""What one part of a job has to do, whichever launcher started it."""

from abc import ABC, abstractmethod
from importlib import import_module

from hpcml.cluster.plan import Resources
from hpcml.runs.jobs import Part

MAX_STALLS = 3
"""Attempts in a row that may end with nothing new saved, before we stop trying."""

_KINDS = {
    "simulate": "simulating.Simulating",
    "train": "training.Training",
    "check": "checking.Checking",
    "reproduce": "reproducing.Reproducing",
}


class Work(ABC):
    def __init__(self, part: Part) -> None:
        self.part, self.job = part, part.job.record

    @staticmethod
    def of(part: Part) -> "Work":
        module, _, name = _KINDS[part.job.record.kind].partition(".")
        return getattr(import_module(f"hpcml.cluster.{module}"), name)(part)

    @abstractmethod
    def needs_ray(self, resources: Resources) -> bool: ...

    @abstractmethod
    def run(self, resources: Resources, on_ray: bool) -> None:
        """Return when all is done, or when told to stop and all is saved."""

    @abstractmethod
    def is_finished(self) -> bool: ...

    @abstractmethod
    def saved_progress(self) -> int:
        """Grows whenever something new is saved."""


class Stalls:
    """Decides whether a failure is worth another attempt: always, as long as attempts get somewhere."""

    def __init__(self, progress: int, count: int = 0) -> None:
        self.progress, self.count = progress, count

    def should_retry(self, progress: int) -> bool:
        self.count = 0 if progress != self.progress else self.count + 1
        self.progress = progress
        return self.count < MAX_STALLS
