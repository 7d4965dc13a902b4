"""Results as plain text, or as JSON."""

from __future__ import annotations

import shlex
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hpcml
from hpcml.runs.tables import cell_text

if TYPE_CHECKING:
    from hpcml.commands.check import Finding
    from hpcml.commands.launching import Outcome
    from hpcml.commands.predict import Predicted
    from hpcml.commands.reproduce import Reproduced
    from hpcml.commands.simulate import StoreInfo
    from hpcml.engine.evaluation import Evaluation
    from hpcml.runs.status import RunStatus

_LEADERS = 10
_PREDICTION_ROWS = 60


def _json(value: Any) -> None:
    from pydantic_core import to_json

    print(to_json(value, indent=1, inf_nan_mode="null", fallback=lambda array: array.tolist()).decode())


def result[T](value: T, as_text: Callable[[T], None], json: bool) -> None:
    (_json if json else as_text)(value)


def _table(columns: Mapping[str, Iterable[Any]]) -> None:
    cells = [[name, *map(cell_text, values)] for name, values in columns.items()]
    widths = [max(map(len, column)) for column in cells]
    for row in zip(*cells, strict=True):
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def _rows(rows: Sequence[Mapping[str, Any]]) -> None:
    """Columns with nothing in them are left out."""
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    _table({name: values for name, values in columns.items() if any(value is not None for value in values)})


def _short(path: Path) -> str:
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def _notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


def outcome(done: Outcome, json: bool) -> None:
    path = _short(done.path)
    messages = {
        "finished": f"Finished {path}.",
        "skipped": f"{path} is already finished: skipped.",
        "submitted": f"Submitted job {done.job} for {path}. Follow it with: hpcml logs -f {path}",
        "already running": f"{path} already has a live job, {done.job}: nothing was started.",
        "dry run": done.preview,
    }
    result(done, lambda _: print(messages[done.action]), json)


def run_outcome(done: Outcome, json: bool) -> None:
    outcome(done, json)
    if done.action in ("finished", "skipped") and not json:
        _details(hpcml.status(done)[0])


def statuses(runs: list[RunStatus]) -> None:
    if not runs:
        print("There are no runs in ./runs.")
        return
    _rows(
        [
            {
                "run": _short(run.run),
                "state": run.state + (f" ({run.waiting_for})" if run.waiting_for else ""),
                "job": run.job,
                "progress": f"{run.progress:.0%}",
                "best score": None
                if run.best_score is None
                else f"{cell_text(run.best_score)} ({run.score_name})",
                "restarts": run.restarts,
                "time left": None if run.seconds_left is None else timedelta(seconds=round(run.seconds_left)),
                "until time limit": run.job_time_left,
                "last error": run.error,
            }
            for run in runs
        ]
    )
    if len(runs) == 1:
        print()
        _details(runs[0])


def _details(run: RunStatus) -> None:
    score = f"validation {run.score_name}"
    if run.trials:
        failed = [trial for trial in run.trials if trial.state == "failed"]
        shown = run.trials[:_LEADERS] + [trial for trial in failed[:3] if trial not in run.trials[:_LEADERS]]
        rows = [
            {"trial": one.number, "state": one.state, "epoch": one.epoch, score: one.score, **one.values}
            | {"error": one.error}
            for one in shown
        ]
        _rows(rows)
        best = f" The best recipe is {_short(run.run / 'best.yaml')}." if run.state == "done" else ""
        print(f"{len(run.trials)} trials, of which {len(failed)} failed.{best}")
        winners = [one for one in run.members if one.name.startswith(f"trial-{run.trials[0].number:04d}-")]
        if len(winners) > max(1, run.trials[0].seeds):
            done = sum(one.state == "done" for one in winners)
            print(f"The winner's ensemble: {done} of {len(winners)} seeds done.")
    elif run.members:
        rows = [
            {"member": one.name, "state": one.state, "epoch": f"{int(one.epoch)}/{run.epochs}"}
            | {score: one.best_score, "at epoch": one.best_epoch, "error": one.error}
            for one in run.members
        ]
        _rows(rows)
    concerned = defaultdict(list)
    for member in run.members:
        for note in member.notes:
            concerned[note].append(member.name)
    for note, (first, *others) in concerned.items():
        _notes([f"{first}{f' and {len(others)} more' if others else ''}: {note}"])


def store(info: StoreInfo) -> None:
    schema = info.schema
    print(
        f"{_short(info.path)}: {schema.rows} rows ({schema.kind}), {info.bytes / 2**20:.1f} MiB, all intact"
    )
    for title, values in (("splits", info.splits), ("parameters", schema.parameters)):
        print(f"{title}: {' '.join(f'{key}={value}' for key, value in values.items())}")
    print()
    _rows(
        [
            {
                "array": name,
                "shape": (schema.rows, *spec.shape),
                "unit": spec.unit or None,
                "what": spec.description,
            }
            for name, spec in schema.arrays.items()
        ]
    )


def recipes(summaries: dict[str, str]) -> None:
    _table({"recipe": summaries, "what it is": summaries.values()})


def recipe(text: str, json: bool) -> None:
    from hpcml.runs.yamlio import parse

    result(parse(text, "the recipe"), lambda _: print(text, end=""), json)


def findings(found: list[Finding]) -> None:
    _rows(
        [{"check": one.subject, "result": "ok" if one.passed else "FAILED", "": one.detail} for one in found]
    )


def evaluation(scored: Evaluation) -> None:
    print(f"{scored.examples} examples of the {scored.split} split, {len(scored.members)} member(s)\n")
    _table({"metric": scored.metrics, "value": scored.metrics.values()})
    if len(scored.members) > 1:
        leading = list(scored.metrics)[:2]
        print(f"\nThe members' spread is {cell_text(scored.spread)}.\n")
        _rows(
            [
                {"member": name, **{key: own[key] for key in leading}}
                | {f"{key} of the mean so far": together[key] for key in leading}
                for (name, own), together in zip(scored.members.items(), scored.by_size, strict=True)
            ]
        )
    _notes(scored.notes)


def prediction(predicted: Predicted, json: bool) -> None:
    if json:
        whole = len(predicted.prediction.mean) == predicted.observations
        arrays = {"mean": predicted.prediction.mean, "spread": predicted.prediction.spread} if whole else {}
        _json(arrays | {name: value for name, value in vars(predicted).items() if name != "prediction"})
        return
    table = {name: values.tolist() for name, values in predicted.table.items()}
    rows = len(next(iter(table.values())))
    if rows <= _PREDICTION_ROWS or not (predicted.written or sys.stdout.isatty()):
        _table(table)
    elif not predicted.written:
        _table({name: values[:_PREDICTION_ROWS] for name, values in table.items()})
        print(f"... and {rows - _PREDICTION_ROWS} more rows: write them all with --out FILE.csv")
    for title, columns in predicted.summary.items():
        print(f"\n{title}")
        _table({name: values[:_PREDICTION_ROWS].tolist() for name, values in columns.items()})
        if (more := len(next(iter(columns.values()))) - _PREDICTION_ROWS) > 0:
            print(f"... and {more} more rows: see them all with --json")
    if predicted.written:
        print(f"Wrote {', '.join(map(_short, predicted.written))}: {predicted.observations} observation(s).")
    _notes(predicted.notes)


def reproduced(done: Reproduced) -> None:
    outcome(done.outcome, json=False)
    if done.results:
        for caption, columns in done.results.tables.items():
            print(f"\n{caption}")
            _table(columns)
        print(f"\nFigures and tables: {_short(done.page)}")
        _notes(done.results.notes)
