"""Filling a store's shards."""

import logging
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from hpcml import plugins
from hpcml.cluster.lanes import WorkerError, call_on_ray
from hpcml.cluster.plan import Plan, Resources
from hpcml.cluster.process import as_worker
from hpcml.cluster.work import Stalls, Work
from hpcml.errors import RunError
from hpcml.runs.jobs import Part
from hpcml.stores.simulation import Simulation
from hpcml.stores.store import Store
from hpcml.stores.writer import StoreWriter

logger = logging.getLogger(__name__)


def _write_shards(part: Part, use_gpu: bool, shards: list[int]) -> None:
    from hpcml.engine import hardware  # Here, so that a driver need not import torch.
    from hpcml.engine.user_simulation import UserSimulation

    writer, device = StoreWriter(part.target), hardware.device(use_gpu)
    schema = writer.store.schema
    if ":" in schema.kind:
        simulation: Simulation = UserSimulation.of_store(writer.store.path, schema)
    else:
        simulation = plugins.load("simulation", schema.kind).of(schema.parameters)
    # One thread however many cores there are, since the bytes may not depend on that.
    with hardware.repeatable(device, threads=1):
        for shard in shards:
            if not part.should_stop():
                writer.write_shard(shard, partial(simulation.generate, device=str(device)))
                logger.info("shard %d of %d is written", shard + 1, len(schema.shards))


def _write_in_worker(part: Part, use_gpu: bool, shards: list[int]) -> None:
    with as_worker(part):
        _write_shards(part, use_gpu, shards)


class Simulating(Work):
    def __init__(self, part: Part) -> None:
        super().__init__(part)
        self._writer = StoreWriter(self.part.target)

    def _missing(self) -> list[int]:
        return [shard for shard in self._writer.missing_shards() if self.part.owns(str(shard))]

    def _plan(self, resources: Resources) -> Plan:
        return Plan.make(self.job, resources, max(1, len(self._missing())), apart=True)

    def needs_ray(self, resources: Resources) -> bool:
        return self._plan(resources).lanes > 1

    def run(self, resources: Resources, on_ray: bool) -> None:
        plan, missing = self._plan(resources), self._missing()
        if on_ray:
            shares = [missing[lane :: plan.lanes] for lane in range(plan.lanes)]
            with ThreadPoolExecutor(plan.lanes) as lanes:
                list(lanes.map(partial(self._write_on_ray, plan), shares))
        else:
            _write_shards(self.part, bool(plan.gpus), missing)
        self._writer.finish()

    def _write_on_ray(self, plan: Plan, shards: list[int]) -> None:
        def left() -> list[int]:
            return sorted(set(shards) & set(self._missing()))

        stalls = Stalls(len(shards))
        while left() and not self.part.should_stop():
            try:
                call_on_ray(plan, _write_in_worker, self.part, bool(plan.gpus), left())
            except WorkerError as error:
                if not stalls.should_retry(len(left())):
                    raise RunError(f"shard {left()[0]}: {error}") from None
                self.part.count_restart()

    def is_finished(self) -> bool:
        """The part that writes the last shard must also seal the store."""
        others_are_writing = self._writer.missing_shards() and not self._missing()
        return bool(others_are_writing or Store(self.part.target).manifest)

    def saved_progress(self) -> int:
        return len(self._writer.store.schema.shards) - len(self._missing())
