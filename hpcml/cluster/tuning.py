"""A Search, run by Ray Tune.

A trial trains from one rung to the next and then rests on its checkpoint. Pruning therefore never
interrupts anything, and a DDP trial holds no workers while it is judged: stopping a trial that still has
a TorchTrainer inside leaks its placement group, and the sweep deadlocks.
"""

import logging
import time
from typing import Any

from ray import tune as ray_tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from hpcml.cluster.lanes import DEATH_PAUSE_SECONDS, saved_steps, train_in_worker, train_on_ray
from hpcml.cluster.plan import Plan
from hpcml.cluster.process import as_worker
from hpcml.cluster.search import Search
from hpcml.cluster.work import Stalls
from hpcml.errors import JobError
from hpcml.runs.folder import MemberFolder, Run
from hpcml.runs.jobs import Part
from hpcml.runs.records import Trial

logger = logging.getLogger(__name__)


def tune(part: Part, run: Run, plan: Plan) -> None:
    logging.getLogger("ray.tune").setLevel(logging.ERROR)  # It misses the files that we told it not to write.
    searcher = _Searcher(part, run, plan)
    # A DDP trial's own process only waits for its team, but Tune wants it to ask for something.
    resources: dict[str, float] = (
        {"memory": 1} if plan.workers > 1 else {"CPU": plan.threads, "GPU": plan.gpus}
    )
    while not (run.is_searched() or part.should_stop()):
        ray_tune.Tuner(
            ray_tune.with_resources(_Trainable, ray_tune.PlacementGroupFactory([resources])),
            tune_config=ray_tune.TuneConfig(
                search_alg=searcher,
                scheduler=_Pruner(searcher),
                num_samples=-1,
                max_concurrent_trials=plan.lanes,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=ray_tune.RunConfig(
                name="tune",
                storage_path=str(part.path / "ray"),
                verbose=0,
                checkpoint_config=ray_tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
        if searcher.job_error:
            raise JobError(searcher.job_error)


class _Order:
    """One trial's work. Tune would copy, flatten and print the parts of a plain config."""

    def __init__(self, part: Part, plan: Plan, members: list[MemberFolder], rungs: list[int]) -> None:
        self.part, self.plan, self.members, self.rungs = part, plan, members, rungs


class _Trainable(ray_tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._order: _Order = config["order"]
        self._rungs = iter(self._order.rungs)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.setup(new_config)
        return True

    def step(self) -> dict[str, Any]:
        order, epoch = self._order, next(self._rungs)
        train = train_on_ray if order.plan.workers > 1 else train_in_worker
        try:
            with as_worker(order.part):
                train(order.part, order.plan, order.members, epoch)
        except JobError as error:
            return {"epoch": epoch, "job_error": str(error)}
        return {"epoch": epoch}


class _Searcher(Searcher):
    def __init__(self, part: Part, run: Run, plan: Plan) -> None:
        super().__init__(metric="epoch", mode="max")  # Tune wants one; scores are read from the folder.
        self._part, self._run, self._plan = part, run, plan
        self._search = Search(run)
        self._running: dict[str, Trial] = {}
        self._stalls: dict[int, Stalls] = {}
        self.job_error: str | None = None

    def suggest(self, trial_id: str) -> Any:
        trial = None if self._part.should_stop() else self._search.next_trial()
        if trial is None:
            return Searcher.FINISHED
        members = self._run.members(trial)
        self._running[trial_id] = trial
        self._stalls.setdefault(trial.number, Stalls(saved_steps(members)))
        return {"order": _Order(self._part, self._plan, members, self._search.rungs_left(trial))}

    def goes_on(self, trial_id: str, result: dict[str, Any]) -> bool:
        if "job_error" in result:
            self.job_error = result["job_error"]
            self._part.stop_file.touch()
        if self._part.should_stop():
            return False
        trial = self._running[trial_id]
        if self._search.judge(trial, result["epoch"]):
            return True
        logger.info(
            "trial %d is %s at epoch %d: %s",
            trial.number,
            trial.state,
            trial.epoch,
            trial.error or trial.score,
        )
        return False

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        trial = self._running.pop(trial_id)
        if not error or self._part.should_stop():
            return
        time.sleep(DEATH_PAUSE_SECONDS)
        if self._stalls[trial.number].should_retry(saved_steps(self._run.members(trial))):
            self._part.count_restart()
            self._search.waiting.append(trial)
        else:
            causes = filter(None, (member.record().error for member in self._run.members(trial)))
            self._search.fail(trial, next(causes, "its process kept dying, perhaps for lack of memory"))


class _Pruner(FIFOScheduler):
    def __init__(self, searcher: _Searcher) -> None:
        super().__init__()
        self._searcher = searcher

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        return (
            TrialScheduler.CONTINUE if self._searcher.goes_on(trial.trial_id, result) else TrialScheduler.STOP
        )
