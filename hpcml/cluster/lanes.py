"""Training members on Ray, and trying again when a worker dies."""

import logging
import time
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from hpcml.cluster.plan import Plan
from hpcml.cluster.process import as_worker
from hpcml.cluster.work import Stalls
from hpcml.errors import JobError, RunError, one_line
from hpcml.runs.folder import MemberFolder, Run
from hpcml.runs.jobs import Part

if TYPE_CHECKING:
    from hpcml.engine.pack import Pack

DEATH_PAUSE_SECONDS = 1.0
"""If Ray as a whole is going down, this process ends within the pause, and blames no member for it."""

logger = logging.getLogger(__name__)


class WorkerError(RunError):
    """A Ray worker died, or raised."""


def make_pack(part: Part, plan: Plan) -> "Pack":
    from hpcml.engine.pack import Pack  # Here, so that a driver need not import torch.
    from hpcml.engine.team import Team

    team = Team.here(bool(plan.gpus), distributed=plan.workers > 1)
    return Pack(Run(part.target), team, plan.threads, part.should_stop)


_kept_pack = lru_cache(maxsize=1)(make_pack)
"""Ray reuses its workers, and so they reuse their data."""


def train_in_worker(part: Part, plan: Plan, members: Sequence[MemberFolder], until_epoch: int) -> None:
    with as_worker(part):
        _kept_pack(part, plan).train(members, until_epoch, plan.at_once)


def call_on_ray(plan: Plan, function: Callable[..., None], *arguments: Any) -> None:
    """In one Ray task, or in each worker of a DDP team."""
    import ray

    if plan.workers > 1:
        from hpcml.cluster.ddp import call_in_team

        call_in_team(plan, function, *arguments)
        return
    task = _remote(function, bool(plan.gpus)).options(num_cpus=plan.threads, num_gpus=plan.gpus)
    try:
        ray.get(task.remote(*arguments))
    except ray.exceptions.RayError as error:
        raise blame(getattr(error, "cause", None) or error) from None


@cache
def _remote(function: Callable[..., None], on_gpu: bool) -> Any:
    import ray

    # A process that has used one GPU cannot be given another, so only CPU workers are reused.
    return ray.remote(max_retries=0, max_calls=int(on_gpu))(function)


def blame(error: BaseException) -> Exception:
    """What to raise for an error that came back from a worker."""
    if isinstance(error, JobError):
        return error
    if type(error).__module__.startswith("ray."):
        time.sleep(DEATH_PAUSE_SECONDS)
        return WorkerError(f"its process died, perhaps killed for lack of memory ({type(error).__name__})")
    return WorkerError(one_line(error))


def saved_steps(members: Sequence[MemberFolder]) -> int:
    return sum(member.record().saved_steps for member in members)


def train_on_ray(part: Part, plan: Plan, members: Sequence[MemberFolder], until_epoch: int) -> None:
    """Ends with every member at `until_epoch` or marked as failed, unless told to stop."""

    def remaining() -> list[MemberFolder]:
        return [one for one in members if not one.has_reached(until_epoch) and one.record().state != "failed"]

    stalls = Stalls(saved_steps(members))
    while (before := remaining()) and not part.should_stop():
        try:
            call_on_ray(plan, train_in_worker, part, plan, before, until_epoch)
        except WorkerError as error:
            after = remaining()
            if len(after) == len(before) and not stalls.should_retry(saved_steps(members)):
                for member in after[: plan.at_once]:
                    member.mark("failed", str(error))
                stalls = Stalls(saved_steps(members))
            elif after and not part.should_stop():
                logger.warning("%s: %s; restarting from the last checkpoint", after[0].name, error)
                part.count_restart()
