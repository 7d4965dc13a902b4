"""Whether a command starts a run, continues it or contradicts it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hpcml.errors import InputError
from hpcml.files import file_digest, json_digest, write_atomic
from hpcml.options import difference
from hpcml.runs import code
from hpcml.runs.folder import DEFAULT_ROOT, Run, write_recipe
from hpcml.runs.recipe import OUTSIDE_IDENTITY, SECTIONS, Recipe
from hpcml.runs.records import Counts, RunRecord, Trial
from hpcml.stores.store import Store


def identity(recipe: Recipe, record: RunRecord) -> dict[str, Any]:
    values = recipe.model_dump(mode="json", exclude=set(OUTSIDE_IDENTITY))
    for section in SECTIONS:
        values[section]["class"] = code.portable(values[section]["class"])
    values |= {"data": record.data_fingerprint[:12], "code": record.code}
    values["warm_start"] = json_digest(record.warm_start)[:12] if record.warm_start else None
    # Trials are ranked at fixed epochs, so a sweep cannot be made longer.
    return values | ({"epochs": recipe.epochs, "sweep": record.sweep.model_dump()} if record.sweep else {})


def code_digests(files: Mapping[str, Path]) -> dict[str, str]:
    return {name: file_digest(path)[:12] for name, path in files.items()}


def copy_code(recipe: Recipe, folder: Path) -> dict[str, str]:
    """Returns the digests of the copies."""
    files = code.user_files(recipe)
    for name, path in files.items():
        write_atomic(folder / name, path.read_bytes())
    return code_digests({name: folder / name for name in files})


def warm_start_file(run: Path, digest: str) -> Path:
    return run / "warm-start" / f"{digest}.safetensors"


def _check_store(run: Run, store: Store) -> None:
    """Refuse a store other than the one that the run was trained on."""
    record = run.record
    if store.schema.fingerprint != record.data_fingerprint:
        raise InputError(
            f"{store.path} is not the store of {run.path} ({record.data_schema.change_to(store.schema)}): "
            "name the run's own store with data=, or start anew with --run"
        )
    if None not in (record.data_checksum, store.checksum) and record.data_checksum != store.checksum:
        raise InputError(f"{store.path} holds other values than when {run.path} began: start anew with --run")


def store_of(run: Run) -> Store:
    store = Store(run.recipe.data)
    _check_store(run, store)
    return store


@dataclass(frozen=True)
class Request:
    """The run that a command asks for."""

    recipe: Recipe
    record: RunRecord
    store: Store
    accept_new_code: bool = False
    warm_weights: Sequence[Path] = ()
    """The files behind `record.warm_start`, for a new run to copy."""

    def default_path(self) -> Path:
        name = re.sub(r"[^\w.-]+", "-", self.record.name) + ("-sweep" if self.record.sweep else "")
        return DEFAULT_ROOT / f"{name}-{json_digest(identity(self.recipe, self.record))[:8]}"

    def check(self, path: Path) -> None:
        """Raise InputError unless `path` is free, or holds this run."""
        if Run.exists(path):
            self._check_same(Run(path))
        elif path.is_file() or (path.is_dir() and any(path.iterdir()) and not (path / "jobs").is_dir()):
            raise InputError(f"{path} exists and is not a run: choose another --run")

    def _check_same(self, run: Run) -> None:
        if (run.record.sweep is None) != (self.record.sweep is None):
            raise InputError(
                f"{run.path} is {'' if run.record.sweep else 'not '}a sweep: choose another --run"
            )
        _check_store(run, self.store)
        old, new = identity(run.recipe, run.record), identity(self.recipe, self.record)
        if change := difference(old, new | ({"code": old["code"]} if self.accept_new_code else {})):
            remedy = "use `hpcml resume --update-code`" if change.startswith("code.") else "undo the change"
            if change.startswith("warm_start") and old["warm_start"]:
                remedy = "use `hpcml resume`, which needs no warm start"
            raise InputError(
                f"{run.path} holds a different run ({change}): {remedy}, or choose another --run"
            )
        if self.recipe.epochs < run.recipe.epochs:
            raise InputError(
                f"{run.path} has epochs={run.recipe.epochs} and cannot be shortened: choose another --run"
            )
        for member in run.members():
            cleaned = member.record().state == "done" and not any(member.checkpoints.glob("*"))
            if cleaned and not member.has_reached(self.recipe.epochs):
                raise InputError(f"{run.path} has no checkpoints left to train further from")

    def changes(self, run: Run) -> bool:
        """Whether it asks for more than `run` was told to do, or for other code."""
        more = self._counts(run) != run.record.counts or self.recipe.epochs > run.recipe.epochs
        return more or self.record.code != run.record.code

    def is_met_by(self, path: Path) -> bool:
        return Run.exists(path) and not self.changes(Run(path)) and Run(path).snapshot().is_finished()

    def _counts(self, run: Run) -> Counts:
        """Seeds are never taken away, but a sweep's budget is the latest one given."""
        old, new = run.record.counts, self.record.counts
        return new.model_copy(
            update={"seeds": max(old.seeds, new.seeds), "ensemble": max(old.ensemble, new.ensemble)}
        )

    def apply(self, path: Path) -> Run:
        """Create or extend the run. The caller holds the folder's lease."""
        self.check(path)
        run = Run(path) if Run.exists(path) else None
        record = (
            run.record.model_copy(update={"counts": self._counts(run)}) if run else self.record.model_copy()
        )
        if not run:
            self._copy_warm_weights(path)
        if self.accept_new_code or not run:
            record.code = copy_code(self.recipe, path / "code")
        write_recipe(path / "recipe.yaml", self.recipe)
        if run and (record.code != run.record.code or (run.is_searched() and not run.winner())):
            _reopen_failed_trials(run)
        record.write(path / "run.json")
        return Run(path)

    def _copy_warm_weights(self, path: Path) -> None:
        for file, digest in zip(self.warm_weights, self.record.warm_start, strict=True):
            copy = warm_start_file(path, digest)
            write_atomic(copy, file.read_bytes())
            if file_digest(copy) != digest:
                copy.unlink()
                raise InputError(f"{file} has just changed, as its run is training: repeat the command")


def _reopen_failed_trials(run: Run) -> None:
    """When the fault was not in their settings: the code has been fixed, or every one of them failed."""
    for trial in run.trials():
        if trial.state == "failed":
            run.clear_trial(trial)
            run.save_trial(Trial(number=trial.number, values=trial.values, clock=trial.clock))
