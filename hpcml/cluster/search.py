"""Which trial comes next, and which are pruned. All that is known is rebuilt from the run folder."""

import bisect
import math
import statistics
import time
from collections import defaultdict, deque
from typing import Any

import optuna
from optuna.trial import TrialState

from hpcml.runs import studies
from hpcml.runs.folder import MemberFolder, Run, write_recipe
from hpcml.runs.records import Trial
from hpcml.runs.tables import trial_columns, write_csv

REDUCTION = 3
"""ASHA (Li et al. 2020): one trial in this many goes on from each rung, for this many times as long."""
_TABLE_SECONDS = 5
"""Between rewrites of trials.csv while trials are still being added."""


def rungs(epochs: int, prune: bool) -> list[int]:
    """The epochs at which trials are scored."""
    early = {round(epochs / REDUCTION**power) for power in (1, 2)} - {0} if prune else set()
    return sorted(early | {epochs})


def _best_score(member: MemberFolder, epoch: int) -> float:
    return min(entry["score"] for entry in member.history()[:epoch])


class _Tpe(optuna.samplers.TPESampler):
    """Told its space, which Optuna would work out from every earlier trial for each new one."""

    def __init__(self, space: dict[str, Any], seed: int) -> None:
        super().__init__(seed=seed, multivariate=True)
        self._space = {key: distribution for key, distribution in space.items() if not distribution.single()}

    def infer_relative_search_space(self, study: optuna.Study, trial: Any) -> dict[str, Any]:
        return self._space


class Search:
    def __init__(self, run: Run) -> None:
        assert run.record.sweep
        self._run, self._sweep = run, run.record.sweep
        self.rungs = rungs(run.recipe.epochs, self._sweep.prune)
        self._sampled = {key: one for key, one in self._sweep.space.items() if key not in self._sweep.grid}
        self._study = studies.new_study()
        self._written_winner: Trial | None = None
        self._table_due = 0.0
        self._rung_scores: dict[int, list[float]] = defaultdict(list)

        self._standings = standings = run.standings()
        self._clock_zero = time.monotonic() - standings.seconds
        self.waiting = deque(filter(standings.is_open, standings.trials))
        """Trials that were begun and are not running now."""
        for trial in standings.trials:
            for epoch, score in trial.scores.items():
                bisect.insort(self._rung_scores[epoch], score)
            if not standings.is_open(trial):
                self._remember(trial)

    def next_trial(self) -> Trial | None:
        if self.waiting:
            return self.waiting.popleft()
        if self._standings.budget_used() >= 1:
            return None
        trials = self._standings.trials
        number = trials[-1].number + 1 if trials else 0
        trial = Trial(number=number, values=self._propose(number))
        self._run.clear_trial(trial)  # In case an earlier trial of this number was deleted.
        trials.append(trial)
        self._save(trial)
        return trial

    def rungs_left(self, trial: Trial) -> list[int]:
        return [epoch for epoch in self.rungs if epoch > trial.epoch] or self.rungs[-1:]

    def judge(self, trial: Trial, epoch: int) -> bool:
        """Score a trial whose members have been trained to a rung. Returns whether it goes on."""
        members = self._run.members(trial)
        for member in members:
            if (record := member.record()).state == "failed":
                self.fail(trial, f"{member.name}: {record.error}")
                return False
        # Its node may have seen the stop flag before we did.
        if not all(member.has_reached(epoch) for member in members):
            self.waiting.append(trial)
            return False
        score = statistics.fmean(_best_score(member, epoch) for member in members)
        trial.scores[epoch], trial.seeds = score, len(members)
        others = self._rung_scores[epoch]
        bisect.insort(others, score)
        if epoch == self.rungs[-1]:
            trial.state = "done"
        elif bisect.bisect_left(others, score) >= math.ceil(len(others) / REDUCTION):
            trial.state = "pruned"
        self._save(trial)
        return trial.state == "running"

    def fail(self, trial: Trial, cause: str) -> None:
        trial.state, trial.error = "failed", cause
        self._save(trial)

    def _save(self, trial: Trial) -> None:
        trial.clock = time.monotonic() - self._clock_zero
        if trial.state != "running":
            self._remember(trial)
            self._write_results()  # Before the record, which may be the one that ends the sweep.
        self._run.save_trial(trial)
        if trial.state != "running" and trial.epoch < self.rungs[-1]:
            for member in self._run.members(trial):
                member.keep_only_curves()

    def _write_results(self) -> None:
        run, standings = self._run, self._standings
        if (winner := standings.winner) and winner is not self._written_winner:
            write_recipe(run.path / "best.yaml", run.recipe.with_overrides(winner.values))
            self._written_winner = winner
        if standings.budget_used() >= 1 or time.monotonic() > self._table_due:
            write_csv(run.path / "trials.csv", trial_columns(standings.leaderboard))
            self._table_due = time.monotonic() + _TABLE_SECONDS

    def _propose(self, number: int) -> dict[str, Any]:
        # Seeded by the trial's number, so that a resumed search does not propose its first trials again.
        seed = (self._run.recipe.seed * 1_000_003 + number) % 2**32
        space, is_tpe = studies.distributions(self._sampled), self._sweep.search == "tpe"
        self._study.sampler = _Tpe(space, seed) if is_tpe else optuna.samplers.RandomSampler(seed)
        proposal = self._study.ask(space)
        values, position = studies.values_of(self._sampled, proposal), number
        self._study.tell(proposal, state=TrialState.FAIL)  # Samplers ignore it; `_remember` adds the result.
        for key, choices in self._sweep.grid.items():
            position, index = divmod(position, len(choices))
            values[key] = choices[index]
        return {key: values[key] for key in self._sweep.space}

    def _remember(self, trial: Trial) -> None:
        """TPE ranks pruned trials by how far they got, so a failed one counts as pruned before it began."""
        done = trial.state == "done"
        studies.add_result(
            self._study,
            self._sampled,
            trial.values,
            state=TrialState.COMPLETE if done else TrialState.PRUNED,
            value=trial.score if done else None,
            intermediate_values={} if trial.state == "failed" else trial.scores,
        )
