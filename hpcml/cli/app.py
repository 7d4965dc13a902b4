"""Each command is one call to the public function of the same name."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

import hpcml
from hpcml.cli import arguments as a
from hpcml.cli import show

app = Typer(
    help="Sweeps, ensembles and exact resume for cosmologists on Slurm clusters.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(hpcml.__version__)
        raise Exit


@app.callback()
def _options(
    _: Annotated[bool, Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def quickstart(folder: Annotated[Path, Argument(metavar="[DIR]")] = Path("quickstart")) -> None:
    """Both sciences, small and end to end, with a report."""
    print(f"Report: {hpcml.quickstart(folder, say=print)}")


@app.command()
def simulate(
    kind: Annotated[str, Argument(help="reionization, forest, or your own FILE.py:FUNCTION.")],
    store: Path,
    keys: a.Keys = None,
    on: a.On = None,
    cpus: a.Cpus = None,
    after: a.After = None,
    wait: a.Wait = False,
    dry_run: a.DryRun = False,
    json: a.Json = False,
) -> None:
    """Write a store of simulations. --dry-run lists the keys."""
    where = a.profile(on, cpus)
    show.outcome(
        hpcml.simulate(kind, store, a.overrides(keys), on=where, after=after, wait=wait, dry_run=dry_run),
        json,
    )


@app.command("import")
def import_files(
    words: Annotated[list[str], Argument(metavar="FILE... [KEY=VALUE]...")],
    out: Annotated[Path, Option(metavar="STORE", help="The store to write.")],
    force: Annotated[bool, Option("--force", help="Replace another store that is there.")] = False,
    json: a.Json = False,
) -> None:
    """Make a store from your own files.

    Keys: NAME=SOURCE, NAME.unit, NAME.axes, NAME.dtype, split, group, fractions, seed, format.
    """
    files, keys = a.paths_and_keys(words)
    outcome = hpcml.import_files(files, keys, out=out, force=force)
    show.outcome(outcome, json)
    if not json:
        show.store(hpcml.info(outcome))


@app.command()
def info(store: Path, json: a.Json = False) -> None:
    """Check a store and describe it."""
    show.result(hpcml.info(store), show.store, json)


@app.command()
def recipes(name: Annotated[str | None, Argument()] = None, json: a.Json = False) -> None:
    """List the built-in recipes, or print one with its keys."""
    if name is None:
        show.result(hpcml.recipes(), show.recipes, json)
    else:
        show.recipe(hpcml.recipe(name), json)


@app.command()
def train(
    recipe: a.Recipe,
    keys: a.Keys = None,
    run: a.NewRun = None,
    seeds: a.Seeds = 1,
    workers: a.Workers = 1,
    on: a.On = None,
    cpus: a.Cpus = None,
    after: a.After = None,
    wait: a.Wait = False,
    dry_run: a.DryRun = False,
    json: a.Json = False,
) -> None:
    """Start, continue or skip a run, whichever is due."""
    outcome = hpcml.train(
        recipe,
        a.overrides(keys),
        run=run,
        seeds=seeds,
        workers=workers,
        on=a.profile(on, cpus),
        after=after,
        wait=wait,
        dry_run=dry_run,
    )
    show.run_outcome(outcome, json)


@app.command()
def sweep(
    recipe: a.Recipe,
    keys: a.Keys = None,
    space: Annotated[
        str | None, Option(help="A file, or a built-in recipe's name. [default: RECIPE]")
    ] = None,
    trials: Annotated[int | None, Option(help="How many in all. [default: 32, or the whole grid]")] = None,
    minutes: Annotated[float | None, Option(help="Start no trial after searching this long.")] = None,
    search: Literal["tpe", "random", "grid"] = "tpe",
    prune: Annotated[bool, Option(help="Stop unpromising trials early, by ASHA.")] = True,
    ensemble: Annotated[int, Option(help="Go on to train this many seeds of the winner.")] = 0,
    run: a.NewRun = None,
    seeds: Annotated[int, Option(help="Score each trial by its mean over this many seeds.")] = 1,
    workers: a.Workers = 1,
    on: a.On = None,
    cpus: a.Cpus = None,
    after: a.After = None,
    wait: a.Wait = False,
    dry_run: a.DryRun = False,
    json: a.Json = False,
) -> None:
    """Search for the best settings, and write them to best.yaml."""
    outcome = hpcml.sweep(
        recipe,
        a.overrides(keys),
        space=space,
        trials=trials,
        minutes=minutes,
        search=search,
        prune=prune,
        ensemble=ensemble,
        run=run,
        seeds=seeds,
        workers=workers,
        on=a.profile(on, cpus),
        after=after,
        wait=wait,
        dry_run=dry_run,
    )
    show.run_outcome(outcome, json)


@app.command()
def resume(
    run: a.Run,
    data: Annotated[Path | None, Option(metavar="STORE", help="Where the store has moved to.")] = None,
    update_code: Annotated[bool, Option("--update-code", help="Accept a fix to your own code.")] = False,
    workers: Annotated[int | None, Option(help="DDP workers. [default: as in the last job]")] = None,
    on: Annotated[str | None, Option(metavar="PROFILE", help="[default: as in the last job]")] = None,
    after: a.After = None,
    wait: a.Wait = False,
    dry_run: a.DryRun = False,
    json: a.Json = False,
) -> None:
    """Continue a run from its checkpoints."""
    outcome = hpcml.resume(
        run,
        data=data,
        update_code=update_code,
        workers=workers,
        on=on,
        after=after,
        wait=wait,
        dry_run=dry_run,
    )
    show.run_outcome(outcome, json)


@app.command()
def status(
    runs: Annotated[list[Path] | None, Argument(metavar="[RUN]...")] = None, json: a.Json = False
) -> None:
    """Show the state of runs; by default, of all in ./runs."""
    show.result(hpcml.status(*runs or []), show.statuses, json)


@app.command()
def logs(
    run: a.Run, follow: Annotated[bool, Option("-f", "--follow", help="Until the job ends.")] = False
) -> None:
    """Print the logs of a run's or a store's jobs."""
    for text in hpcml.logs(run, follow):
        print(text, end="", flush=True)


@app.command()
def cancel(run: a.Run) -> None:
    """Save and stop the job of a run or a store."""
    job = hpcml.cancel(run)
    print(f"Stopped {job}." if job else "No job is at work on it.")


@app.command()
def clean(run: a.Run) -> None:
    """Drop a finished run's checkpoints."""
    print(f"Freed {hpcml.clean(run) / 2**20:.1f} MiB.")


@app.command()
def check(on: a.On = None, json: a.Json = False) -> None:
    """Prove that a profile works, with a short job."""
    findings = hpcml.check(on)
    show.result(findings, show.findings, json)
    raise Exit(0 if all(finding.passed for finding in findings) else 1)


@app.command()
def evaluate(run: a.Run, keys: a.Keys = None, json: a.Json = False) -> None:
    """Score a run on the test split. Keys: data, split, task.*"""
    show.result(hpcml.evaluate(run, a.overrides(keys)), show.evaluation, json)


@app.command()
def predict(
    run: a.Run,
    words: Annotated[list[str], Argument(metavar="FILE... [KEY=VALUE]...")],
    out: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A .csv, .h5, .zarr, .png or .pdf; or .fits for an SKA cube. May be repeated.",
        ),
    ] = None,
    force: a.Force = False,
    json: a.Json = False,
) -> None:
    """Predict from your own files."""
    files, keys = a.paths_and_keys(words)
    show.prediction(hpcml.predict(run, files, keys, out=out or (), force=force), json)


@app.command()
def report(
    runs: Annotated[list[Path], Argument(metavar="RUN...")],
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="[default: report.html in the first run]")
    ] = None,
    force: a.Force = False,
) -> None:
    """Write one self-contained page of scores and figures."""
    print(hpcml.report(runs, out=out, force=force))


@app.command()
def reproduce(
    paper: Annotated[str, Argument(help="reionization or forest.")],
    words: Annotated[list[str] | None, Argument(metavar="[DIR] [KEY=VALUE]...")] = None,
    scale: Annotated[
        Literal["small", "paper"] | None, Option(help="[default: paper for reionization, small for forest]")
    ] = None,
    on: a.On = None,
    cpus: a.Cpus = None,
    after: a.After = None,
    wait: a.Wait = False,
    dry_run: a.DryRun = False,
    json: a.Json = False,
) -> None:
    """A paper's tables and figures, from simulation on, as one job that can be resumed."""
    folders, keys = a.paths_and_keys(words)
    if len(folders) > 1:
        raise hpcml.InputError(f"{folders[1]!r} is neither key=value nor the one folder")
    folder = folders[0] if folders else None
    where = a.profile(on, cpus)
    done = hpcml.reproduce(
        paper, folder, keys, scale=scale, on=where, after=after, wait=wait, dry_run=dry_run
    )
    show.result(done, show.reproduced, json)
