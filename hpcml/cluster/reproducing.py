"""A paper as one job: its stores, then the members of all its runs side by side, then its results."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from hpcml.cluster.lanes import make_pack, train_on_ray
from hpcml.cluster.plan import Plan, Resources
from hpcml.cluster.simulating import Simulating
from hpcml.cluster.training import Training
from hpcml.cluster.work import Work
from hpcml.runs.folder import MemberFolder
from hpcml.runs.jobs import Part
from hpcml.runs.reproduction import Reproduction


class Reproducing(Work):
    def __init__(self, part: Part) -> None:
        super().__init__(part)
        self._folder = folder = Reproduction(self.job.target)
        record = folder.record()
        self._stores = [Simulating(replace(part, step=folder.store_path(name))) for name in record.stores]
        self._runs = {
            Training(replace(part, step=folder.run_path(name))): sharing
            for name, sharing in record.runs.items()
        }

    def _plan(self, resources: Resources) -> Plan:
        members = sum(training.size for training in self._runs)
        return Plan.make(self.job, resources, members or 1, apart=True)

    def needs_ray(self, resources: Resources) -> bool:
        side_by_side = (
            self._plan(resources).lanes > 1 and sum(len(one.unfinished()) for one in self._runs) > 1
        )
        return side_by_side or any(store.needs_ray(resources) for store in self._stores)

    def run(self, resources: Resources, on_ray: bool) -> None:
        for store in self._stores:
            store.run(resources, on_ray)
            if self.part.should_stop():
                return
        self._train(self._plan(resources), on_ray)
        if self.part.should_stop():
            return
        from hpcml.reports.findings import write_results  # Here, so that a driver imports torch only now.

        write_results(self._folder)  # What did finish is worth having, even if a run failed.
        for training in self._runs:
            training.raise_failures(f"{training.part.target.name}, ")

    def _train(self, shared: Plan, on_ray: bool) -> None:
        groups: list[tuple[Training, Plan, list[MemberFolder]]] = []
        for training, sharing in self._runs.items():
            threads = min(shared.threads, sharing.max_threads or shared.threads)
            plan = replace(shared, threads=threads, at_once=sharing.members_per_gpu if shared.gpus else 1)
            members = training.begin()
            groups += [
                (training, plan, members[n : n + plan.at_once]) for n in range(0, len(members), plan.at_once)
            ]

        def train(training: Training, plan: Plan, members: list[MemberFolder]) -> None:
            if on_ray:
                train_on_ray(training.part, plan, members, training.epochs)
            else:
                make_pack(training.part, plan).train(members, training.epochs, plan.at_once)

        if on_ray:
            with ThreadPoolExecutor(shared.lanes) as lanes:
                list(lanes.map(lambda group: train(*group), groups))
        else:
            for group in groups:
                train(*group)

    def is_finished(self) -> bool:
        return self._folder.is_finished()

    def saved_progress(self) -> int:
        return sum(step.saved_progress() for step in (*self._stores, *self._runs))
