"""Filling a store's shards."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from hpcml import plugins
from hpcml.cluster.lanes import WorkerError, call_on_ray
from hpcml.cluster.plan import Plan, Resources
from hpcml.cluster.process import as_worker
from hpcml.cluster.work import Stalls, Work
from hpcml.errors import RunError
from hpcml.runs.jobs import Part
from hpcml.stores.simulation import Simulation
from hpcml.stores.writer import StoreWriter


class _ShardMaker:
    def __init__(self, store: Path, use_gpu: bool) -> None:
        from hpcml.engine import hardware

        self._writer, self._device = StoreWriter(store), hardware.device(use_gpu)
        schema = self._writer.store.schema
        kind = plugins.load("simulation", schema.kind)
        self._simulation: Simulation = kind(kind.options_type.parse(schema.parameters))

    def write(self, shard: int) -> None:
        from hpcml.engine.hardware import repeatable

        # One thread however many cores there are, since the bytes may not depend on that.
        with repeatable(self._device, threads=1):
            self._writer.write_shard(shard, partial(self._simulation.generate, device=str(self._device)))


_kept_maker = cache(_ShardMaker)


def _write_in_worker(part: Part, use_gpu: bool, shard: int) -> None:
    with as_worker(part):
        _kept_maker(part.job.record.target, use_gpu).write(shard)


class Simulating(Work):
    def __init__(self, part: Part) -> None:
        super().__init__(part)
        self._writer = StoreWriter(self.job.target)

    def _missing(self) -> list[int]:
        share = self.part.share
        return [shard for shard in self._writer.missing_shards() if share is None or str(shard) in share]

    def _plan(self, resources: Resources) -> Plan:
        return Plan.make(self.job, resources, max(1, len(self._missing())))

    def needs_ray(self, resources: Resources) -> bool:
        return self._plan(resources).lanes > 1

    def run(self, resources: Resources, on_ray: bool) -> None:
        plan = self._plan(resources)
        if on_ray:
            with ThreadPoolExecutor(plan.lanes) as lanes:
                list(lanes.map(partial(self._write_on_ray, plan), self._missing()))
        else:
            maker = _ShardMaker(self.job.target, bool(plan.gpus))
            for shard in self._missing():
                if not self.part.should_stop():
                    maker.write(shard)
        self._writer.finish()

    def _write_on_ray(self, plan: Plan, shard: int) -> None:
        stalls = Stalls(0)
        while not self.part.should_stop():
            try:
                return call_on_ray(plan, _write_in_worker, self.part, bool(plan.gpus), shard)
            except WorkerError as error:
                if not stalls.should_retry(0):
                    raise RunError(f"shard {shard}: {error}") from None
                self.part.count_restart()
        return None

    def is_finished(self) -> bool:
        return not self._missing()

    def saved_progress(self) -> int:
        return len(self._writer.store.schema.shards) - len(self._missing())
