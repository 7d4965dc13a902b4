"""Training a run: its search if it has one, then the members that make its prediction."""

import math
from concurrent.futures import ThreadPoolExecutor

from hpcml.cluster.lanes import make_pack, saved_steps, train_on_ray
from hpcml.cluster.plan import Plan, Resources
from hpcml.cluster.work import Work
from hpcml.errors import RunError
from hpcml.runs.folder import MemberFolder, Run
from hpcml.runs.jobs import JobRecord, Part
from hpcml.runs.records import RunRecord

_UPDATE_HINT = ". After a fix to your code, use `hpcml resume --update-code`"


def first_plan(job: JobRecord, run: RunRecord, resources: Resources) -> Plan:
    """For a sweep's trials, or for a plain run's members."""
    if run.sweep:
        return Plan.make(job, resources, run.counts.trials or 10**9, apart=True)
    return Plan.make(job, resources, run.counts.seeds)


class Training(Work):
    def __init__(self, part: Part) -> None:
        super().__init__(part)
        self._run = Run(part.target)
        self.epochs = self._run.recipe.epochs

    @property
    def size(self) -> int:
        return len(self._run.final_members())

    def unfinished(self) -> list[MemberFolder]:
        return [member for member in self._run.unfinished_members() if self.part.owns(member.name)]

    def _plan(self, resources: Resources) -> Plan:
        return Plan.make(self.job, resources, self.size or 1)

    def needs_ray(self, resources: Resources) -> bool:
        plan = self._plan(resources)
        side_by_side = plan.lanes > 1 and len(self.unfinished()) > plan.at_once
        return not self._run.is_searched() or plan.workers > 1 or side_by_side

    def run(self, resources: Resources, on_ray: bool) -> None:
        run = self._run
        self._pin_store()
        if not run.is_searched():
            from hpcml.cluster.tuning import tune

            tune(self.part, run, first_plan(self.job, run.record, resources))
        if self.part.should_stop():
            return
        if not run.final_members():
            raise RunError(f"no trial finished; the last one failed with {run.trials()[-1].error}")
        self._train(self._plan(resources), on_ray)

    def _pin_store(self) -> None:
        """For a run that was queued before its store was complete."""
        if self._run.record.data_checksum is not None:
            return
        from hpcml.runs.identity import store_of  # Here, so that a driver need not import Zarr.

        store = store_of(self._run)
        store.verify()
        self._run.record.data_checksum = store.checksum
        self._run.save()

    def begin(self) -> list[MemberFolder]:
        """The members to train."""
        self._pin_store()
        for member in (members := self.unfinished()):
            if member.record().state == "failed":  # Its cause may have been put right since.
                member.mark("pending")
        return members

    def _train(self, plan: Plan, on_ray: bool) -> None:
        members, epochs = self.begin(), self.epochs
        if on_ray and members:
            # A team takes seconds to assemble, so each gets all of its members at once.
            size = math.ceil(len(members) / plan.lanes) if plan.workers > 1 else plan.at_once
            groups = [members[first : first + size] for first in range(0, len(members), size)]
            with ThreadPoolExecutor(plan.lanes) as lanes:
                list(lanes.map(lambda group: train_on_ray(self.part, plan, group, epochs), groups))
        elif members:
            make_pack(self.part, plan).train(members, epochs, plan.at_once)
        self.raise_failures()

    def raise_failures(self, prefix: str = "") -> None:
        failed = [member for member in self.unfinished() if member.record().state == "failed"]
        if failed and not self.part.should_stop():
            others = f" (and {len(failed) - 1} more)" if len(failed) > 1 else ""
            hint = _UPDATE_HINT if self._run.record.code else ""
            raise RunError(f"{prefix}{failed[0].name} failed{others}: {failed[0].record().error}{hint}")

    def is_finished(self) -> bool:
        return self._run.is_finished() if self.job.shares is None else not self.unfinished()

    def saved_progress(self) -> int:
        run = self._run.snapshot()
        members = [member for member in run.all_members() if self.part.owns(member.name)]
        return saved_steps(members) + sum(trial.state != "running" for trial in run.standings().trials)
