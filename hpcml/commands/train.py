"""Starting, continuing and extending runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch

from hpcml.cluster import launch
from hpcml.cluster.plan import Resources
from hpcml.cluster.training import first_plan
from hpcml.commands.launching import On, Outcome, launch_once, preview
from hpcml.engine import warm_start
from hpcml.engine.assembly import Assembly
from hpcml.engine.data import Source
from hpcml.engine.task import Task
from hpcml.errors import InputError
from hpcml.files import StrPath, file_digest
from hpcml.runs import code, yamlio
from hpcml.runs.folder import FORMAT_VERSION, Run, write_recipe
from hpcml.runs.identity import Request, code_digests
from hpcml.runs.jobs import Job, JobRecord, Jobs
from hpcml.runs.profile import Profile
from hpcml.runs.records import Counts, RunRecord
from hpcml.runs.space import Sweep, load_space
from hpcml.runs.status import progress
from hpcml.stores.store import Store

_DEFAULT_TRIALS = 32


def train(
    recipe: StrPath,
    overrides: Mapping[str, Any] | None = None,
    *,
    run: StrPath | None = None,
    seeds: int = 1,
    workers: int = 1,
    on: On = None,
    after: str | None = None,
    wait: bool = False,
    dry_run: bool = False,
) -> Outcome:
    """Start, continue or skip a run, whichever is due. `overrides` has dotted keys, such as `task.noise`."""
    counts = Counts.parse({"seeds": seeds})
    request, task = request_for(Assembly.load(recipe, overrides or {}), recipe, counts, sweep=None)
    return _Launch(Profile.load(on), workers, after, wait, dry_run).run(request, task, run)


def sweep(
    recipe: StrPath,
    overrides: Mapping[str, Any] | None = None,
    *,
    space: StrPath | None = None,
    trials: int | None = None,
    minutes: float | None = None,
    search: Literal["tpe", "random", "grid"] = "tpe",
    prune: bool = True,
    ensemble: int = 0,
    run: StrPath | None = None,
    seeds: int = 1,
    workers: int = 1,
    on: On = None,
    after: str | None = None,
    wait: bool = False,
    dry_run: bool = False,
) -> Outcome:
    """Search `space` (by default the recipe's), write best.yaml, and train the winner's `ensemble`."""
    assembly = Assembly.load(recipe, overrides or {})
    if space is None and Path(recipe).suffix:
        raise InputError("a recipe file has no space of its own: name one with --space")
    settings = Sweep.parse({"space": load_space(space or recipe), "search": search, "prune": prune})
    if fixed := sorted(settings.space.keys() & (overrides or {}).keys()):
        raise InputError(f"{fixed[0]} is both given and searched: drop it from the command or from the space")
    if trials is None and minutes is None:
        trials = settings.size or _DEFAULT_TRIALS
    if settings.size:
        trials = settings.size if trials is None else min(trials, settings.size)
    counts = Counts.parse({"seeds": seeds, "ensemble": ensemble, "trials": trials, "minutes": minutes})
    request, task = request_for(assembly, recipe, counts, settings)
    _check_space(request, settings)
    return _Launch(Profile.load(on), workers, after, wait, dry_run).run(request, task, run)


def resume(
    run: StrPath,
    *,
    data: StrPath | None = None,
    update_code: bool = False,
    workers: int | None = None,
    on: On = None,
    after: str | None = None,
    wait: bool = False,
    dry_run: bool = False,
) -> Outcome:
    """Continue a run, by default as its last job ran. `data` is where its store has moved to."""
    opened = Run(run)
    recipe = opened.recipe.with_overrides({"data": data or opened.recipe.data})
    assembly = Assembly(recipe, None if update_code else opened.code)
    store = Store(recipe.data)
    digests = code_digests(code.user_files(recipe)) if update_code else opened.record.code
    record = opened.record.model_copy(update={"code": digests})
    request = Request(assembly.recipe.with_overrides({"data": store.path}), record, store, update_code)

    last = opened.jobs.last()
    profile = last.record.profile if last and on is None else Profile.load(on)
    if workers is None:
        workers = last.record.workers if last else 1
    return _Launch(profile, workers, after, wait, dry_run).run(
        request, assembly.task(store.schema), opened.path
    )


def request_for(
    assembly: Assembly, name: StrPath, counts: Counts, sweep: Sweep | None
) -> tuple[Request, Task]:
    store = Store(assembly.recipe.data)
    task = assembly.task(store.schema)
    model = assembly.model(task)  # A network's complaints about its arguments come before anything starts.
    source = assembly.recipe.warm_start
    warm_weights = warm_start.find(source, model) if source else []
    record = RunRecord(
        format_version=FORMAT_VERSION,
        name=Path(name).stem if Path(name).suffix else str(name),
        data_fingerprint=store.schema.fingerprint,
        data_checksum=store.checksum,
        data_schema=store.schema,
        code=code_digests(code.user_files(assembly.recipe)),
        warm_start=[file_digest(file) for file in warm_weights],
        score_name=task.score_name,
        schedule_epochs=assembly.recipe.epochs,
        sweep=sweep,
        counts=counts,
    )
    paths = {"data": store.path, "warm_start": Run(source).path if source else None}
    return Request(assembly.recipe.with_overrides(paths), record, store, warm_weights=warm_weights), task


def _check_space(request: Request, sweep: Sweep) -> None:
    """Each listed value, and both ends of each range, must make a valid recipe."""
    for key, dimension in sweep.space.items():
        values = list(dimension.values)
        if dimension.kind.endswith("uniform"):  # Whole-number ends would hide a key that takes no fractions.
            values.append(values[0] + (values[1] - values[0]) / 2**0.5)
        for value in values:
            try:
                assembly = Assembly(request.recipe.with_overrides({key: value}))
                task = assembly.task(request.store.schema)
                if request.warm_weights and key.startswith(("model.", "task.")):
                    warm_start.load(request.warm_weights[0], assembly.model(task))
                elif key.startswith("model."):
                    assembly.model(task)
                if strangers := code.user_files(assembly.recipe).keys() - request.record.code.keys():
                    raise InputError(f"{min(strangers)} must be imported by a file that the recipe names")
            except InputError as error:
                raise InputError(f"in the search space: {error}") from None


def _search_preview(record: RunRecord) -> str:
    if record.sweep is None:
        return ""
    settings = record.sweep.model_dump(exclude={"space"}) | record.counts.model_dump(exclude_none=True)
    lines = [f"#   {key}: {one.kind} {one.values}\n" for key, one in record.sweep.space.items()]
    return f"\n# Sweep {yamlio.dump(settings, inline=True).strip()}, in which trials vary:\n{''.join(lines)}"


@dataclass(frozen=True)
class _Launch:
    profile: Profile
    workers: int
    after: str | None
    wait: bool
    dry_run: bool

    def run(self, request: Request, task: Task, folder: StrPath | None) -> Outcome:
        path = Path(folder or request.default_path()).expanduser().resolve()
        request.check(path)
        if not self.dry_run and request.is_met_by(path):
            if Run(path).recipe.data != request.recipe.data:  # The store has moved.
                write_recipe(path / "recipe.yaml", request.recipe)
            return Outcome(path, "skipped")
        job = JobRecord.parse(
            {"kind": "train", "target": path, "profile": self.profile, "workers": self.workers}
            | {"max_threads": task.max_threads, "members_per_gpu": task.members_per_gpu}
        )
        searched = request.record.sweep and request.record.sweep.space.get("batch_size")
        if self.workers > (smallest := min(searched.values) if searched else request.recipe.batch_size):
            raise InputError(f"{self.workers} workers cannot share batch_size={smallest}")
        launch.check_launch(job, self.after, request.store.path)
        if self.after is None or request.store.manifest is not None:
            request.store.verify()
            # An empty split that was found later would leave a failed run, tied to this store.
            for split in "train", "validation":
                Source.of(task, request.store, split, torch.device("cpu"))
        resources = Resources.requested(self.profile)
        plan = first_plan(job, request.record, resources) if self.profile.launcher != "ray" else None
        jobs = Jobs(path / "jobs")
        if Run.exists(path) and (shared := Run(path).last_jobs()) != jobs and (live := shared.live()):
            raise InputError(f"{live.label} is reproducing {shared.path.parent}: wait for it or cancel it")

        def share_out(members: list[str]) -> None:
            if plan and not request.record.sweep:
                job.shares = launch.array_shares(job, plan, members)

        if self.dry_run:
            share_out([f"seed-{seed}" for seed in range(request.record.counts.seeds)])
            work = f"{resources}; {plan}" if plan else f"those of the Ray cluster at {self.profile.address}"
            recipe = yamlio.dump(request.recipe.model_dump(mode="json")) + _search_preview(request.record)
            text = f"# Run: {str(path)!r}\n{recipe}\n{preview(work, launch.describe(jobs, job, self.after))}"
            return Outcome(path, "dry run", preview=text)

        def prepare(live: Job | None) -> JobRecord:
            if live and request.changes(Run(path)):
                raise InputError(
                    f"{live.label} is at work on {path}: wait for it or cancel it, then ask for more"
                )
            if not live:
                run = request.apply(path)
                share_out([member.name for member in run.unfinished_members()])
                run.note_job(jobs.next_path())
            return job

        return launch_once(jobs, prepare, lambda: progress(Run(path).snapshot()), self.after, self.wait)
