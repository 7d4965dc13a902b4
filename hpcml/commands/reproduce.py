"""A paper, from simulations to tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hpcml import plugins
from hpcml.cluster import launch
from hpcml.cluster.plan import Resources
from hpcml.commands.launching import On, Outcome, launch_once, preview
from hpcml.commands.train import request_for
from hpcml.engine.assembly import Assembly
from hpcml.engine.paper import Paper, PlannedStore
from hpcml.errors import InputError
from hpcml.files import StrPath
from hpcml.runs.folder import Run
from hpcml.runs.jobs import Job, JobRecord, Jobs
from hpcml.runs.profile import Profile
from hpcml.runs.records import Counts
from hpcml.runs.reproduction import Reproduction, ReproductionRecord, Results, Sharing
from hpcml.runs.status import progress
from hpcml.stores.writer import StoreWriter, describe

_CONTENTS = {"stores", "runs", "jobs"}
"""All that a folder may hold before it has a plan."""


@dataclass(frozen=True)
class Reproduced:
    outcome: Outcome
    results: Results | None
    """The tables, once the job has finished."""
    page: Path


def reproduce(
    paper: str,
    folder: StrPath | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    scale: Literal["small", "paper"] | None = None,
    on: On = None,
    after: str | None = None,
    wait: bool = False,
    dry_run: bool = False,
) -> Reproduced:
    """Simulate, train and score, as one job. Repeating the call does only what is left."""
    kind = plugins.load("paper", paper)
    chosen: Paper = kind(kind.options_type.parse({**(options or {}), **({"scale": scale} if scale else {})}))
    default = f"{paper}-{'trial' if chosen.options.epochs else 'paper'}"
    place = Reproduction(Path(folder or default).expanduser().resolve())
    _check_folder(place, paper, chosen.options.epochs)
    job = JobRecord(kind="reproduce", target=place.path, profile=Profile.load(on))
    launch.check_launch(job, after)
    resources = Resources.requested(job.profile)
    if dry_run:
        text = _steps(chosen) + preview(str(resources), launch.describe(place.jobs, job, after))
        return Reproduced(Outcome(place.path, "dry run", preview=text), None, place.page)

    def prepare(live: Job | None) -> JobRecord | None:
        if live:
            if place.record().options != chosen.options.model_dump(mode="json"):
                raise InputError(f"{live.label} is at work on {place.path}: wait for it or cancel it")
            return job
        _lay_out(place, paper, chosen)
        job.members_per_gpu = min(run.members_per_gpu for run in place.record().runs.values())
        return None if place.is_finished() else job

    def fraction_done() -> float:
        runs = place.planned_runs()
        return sum(map(progress, runs)) / len(runs)

    outcome = launch_once(place.jobs, prepare, fraction_done, after, wait)
    return Reproduced(
        outcome, place.results() if outcome.action in ("finished", "skipped") else None, place.page
    )


def _check_folder(place: Reproduction, paper: str, epochs: int | None) -> None:
    if place.file.exists():
        if (other := place.record().paper) != paper:
            raise InputError(f"{place.path} holds the {other} paper: choose another folder")
        # More epochs would extend its runs, whose learning rates have already fallen.
        if (other := place.record().options["epochs"]) != epochs:
            raise InputError(f"{place.path} was made with epochs={other or 'null'}: choose another folder")
    elif place.path.is_file() or any(entry.name not in _CONTENTS for entry in place.path.glob("[!.]*")):
        raise InputError(f"{place.path} exists and holds other things: choose another folder")


def _steps(paper: Paper) -> str:
    def keys(values: Mapping[str, Any]) -> str:
        return "".join(f" {key}={value}" for key, value in values.items())

    lines = [
        f"simulate {one.kind} stores/{name}.zarr{keys(one.options)}" for name, one in paper.stores().items()
    ]
    lines += [
        f"train {one.recipe} data=stores/{one.store}.zarr{keys(one.overrides)} "
        f"--seeds {one.seeds} --run runs/{name}"
        for name, one in paper.runs().items()
    ]
    return "".join(f"hpcml {line}\n" for line in lines)


def _lay_out(place: Reproduction, name: str, paper: Paper) -> None:
    """Every store and run gets its folder, so that a mistake in any shows before the job starts."""
    for store, planned in paper.stores().items():
        _begin_store(place.store_path(store), planned)
    sharing = {}
    epochs = {"epochs": paper.options.epochs} if paper.options.epochs else {}
    for run, one in paper.runs().items():
        assembly = Assembly.load(one.recipe, {**one.overrides, **epochs, "data": place.store_path(one.store)})
        request, task = request_for(assembly, one.recipe, Counts(seeds=one.seeds), sweep=None)
        path = place.run_path(run)
        request.check(path)
        if not request.is_met_by(path):
            (path / "jobs").mkdir(parents=True, exist_ok=True)  # It marks a half-made run as ours.
            if live := Jobs(path / "jobs").live():
                raise InputError(f"{live.label} is at work on {path}: wait for it or cancel it")
            request.apply(path).note_job(place.jobs.next_path())
        elif Run(path).recipe.data != request.recipe.data:  # The folder has moved.
            request.apply(path)
        sharing[run] = Sharing(max_threads=task.max_threads, members_per_gpu=task.members_per_gpu)
    options = paper.options.model_dump(mode="json")
    ReproductionRecord(paper=name, options=options, stores=list(paper.stores()), runs=sharing).write(
        place.file
    )


def _begin_store(path: Path, planned: PlannedStore) -> None:
    simulation = plugins.load("simulation", planned.kind).of(planned.options)
    path.parent.mkdir(parents=True, exist_ok=True)
    StoreWriter.create(path, describe(planned.kind, simulation), simulation.splits()).discard_damage(
        simulation.splits()
    )
