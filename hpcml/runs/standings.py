"""Where a sweep stands, given its trials so far."""

import math
from dataclasses import dataclass

from hpcml.runs.records import Counts, Trial


@dataclass(frozen=True)
class Standings:
    trials: list[Trial]
    counts: Counts

    def is_open(self, trial: Trial) -> bool:
        """Whether it has training left: it was cut short, or the sweep has since been given more seeds."""
        return trial.state == "running" or (trial.state == "done" and trial.seeds < self.counts.seeds)

    @property
    def seconds(self) -> float:
        return max((trial.clock for trial in self.trials), default=0)

    def budget_used(self, trials: float | None = None) -> float:
        """As a fraction, by the trials begun so far or by the given number."""
        begun = len(self.trials) if trials is None else trials
        return max(
            begun / (self.counts.trials or math.inf), self.seconds / 60 / (self.counts.minutes or math.inf)
        )

    @property
    def is_over(self) -> bool:
        return self.budget_used() >= 1 and not any(map(self.is_open, self.trials))

    @property
    def leaderboard(self) -> list[Trial]:
        """Those that went furthest first, and among them the best."""
        return sorted(self.trials, key=_rank)

    @property
    def winner(self) -> Trial | None:
        finished = (trial for trial in self.trials if trial.state == "done")
        return min(finished, key=_rank, default=None)


def _rank(trial: Trial) -> tuple[float, ...]:
    return trial.state == "failed", -trial.epoch, -trial.seeds, trial.score or 0, trial.number
