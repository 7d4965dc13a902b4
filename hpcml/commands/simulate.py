"""Making a store, and describing one."""

import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcml import plugins
from hpcml.cluster import launch
from hpcml.cluster.plan import Plan, Resources
from hpcml.commands.launching import On, Outcome, launch_once, preview
from hpcml.errors import InputError, RunError
from hpcml.files import StrPath
from hpcml.runs import code, yamlio
from hpcml.runs.jobs import Job, JobRecord, store_jobs
from hpcml.runs.profile import Profile
from hpcml.stores.schema import SPLITS, Schema
from hpcml.stores.simulation import Simulation
from hpcml.stores.store import Store
from hpcml.stores.writer import StoreWriter, check_path, describe


def simulate(
    kind: str,
    store: StrPath,
    options: Mapping[str, Any] | None = None,
    *,
    on: On = None,
    after: str | None = None,
    wait: bool = False,
    dry_run: bool = False,
) -> Outcome:
    """Write a store. Repeating the call writes only the shards that are missing or damaged.

    `kind` is a built-in simulation, or a function of your own that makes one row: `my_file.py:function`.
    """
    if re.match(r"[\w.]+=", str(store)):
        raise InputError(
            f"{str(store)!r} is a key, where the store's path belongs: hpcml simulate KIND STORE key=value"
        )
    if str(store) in plugins.registered("simulation") and kind not in plugins.registered("simulation"):
        raise InputError(f"the kind comes before the store: hpcml simulate {store} {kind}")
    path = Path(store).expanduser().resolve()
    simulation = _simulation(kind, options or {}, path)
    schema = describe(code.portable(kind), simulation)
    jobs = store_jobs(path)
    record = JobRecord(kind="simulate", target=path, profile=Profile.load(on), max_threads=1)
    record.members_per_gpu = simulation.processes_per_gpu
    launch.check_launch(record, after)
    resources = Resources.requested(record.profile)
    plan = Plan.make(record, resources, len(schema.shards), apart=True)
    if dry_run:
        check_path(path, schema)
        record.shares = launch.array_shares(record, plan, list(map(str, schema.shards)))
        work = f"{len(schema.shards)} shards on {resources}, {plan}"
        text = f"{yamlio.dump(schema.parameters)}\n{preview(work, launch.describe(jobs, record, after))}"
        return Outcome(path, "dry run", preview=text)

    writer = StoreWriter.create(path, schema, simulation.splits())
    if writer.store.is_whole():
        return Outcome(path, "skipped")

    def prepare(live: Job | None) -> JobRecord:
        if not live:
            writer.discard_damage(simulation.splits())
            simulation.prepare(path)
            record.shares = launch.array_shares(record, plan, list(map(str, writer.missing_shards())))
        return record

    try:
        outcome = launch_once(
            jobs, prepare, lambda: 1 - len(writer.missing_shards()) / len(schema.shards), after, wait
        )
    except RunError:
        if not Store(path).is_whole():
            raise
        return Outcome(path, "finished")  # We waited for another command, which then tidied its job away.
    if outcome.action == "finished" and not any(job.on_slurm for job in jobs.all()):
        # A local job that went well leaves nothing worth reading.
        shutil.rmtree(jobs.path, ignore_errors=True)
    return outcome


def _simulation(kind: str, options: Mapping[str, Any], store: Path) -> Simulation:
    if not isinstance(kind, str) or kind.endswith(".py"):
        raise InputError(
            "name a file and a function in it, as in my_file.py:simulate, which workers can load"
        )
    if ":" in kind:
        from hpcml.engine.user_simulation import UserSimulation  # Here, since `info` has no use for torch.

        return UserSimulation.plan(kind, options, store)
    return plugins.load("simulation", kind).of(options)


@dataclass(frozen=True)
class StoreInfo:
    path: Path
    schema: Schema
    splits: dict[str, int]
    """The number of rows in each."""
    fingerprint: str
    checksum: str | None
    bytes: int


def info(store: StrPath) -> StoreInfo:
    """Describe a store, having checked each of its files."""
    opened = Store(store)
    if opened.manifest is None and (job := store_jobs(opened.path).live()):
        raise InputError(f"{opened.path} has {opened.shards_done}, and {job.label} is at work on the rest")
    opened.verify()
    splits = {split: len(opened.rows(split)) for split in SPLITS}
    size = sum((opened.path / file).stat().st_size for file in opened.manifest or {})
    return StoreInfo(opened.path, opened.schema, splits, opened.schema.fingerprint, opened.checksum, size)
