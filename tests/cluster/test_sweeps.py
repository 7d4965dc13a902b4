"""On real Ray Tune."""

import csv

import pytest

import hpcml
from hpcml.runs.folder import Run
from hpcml.stores.simulation import SimulationOptions
from tests.support import (
    TOY,
    ToySimulation,
    cli,
    files,
    make_store,
    results,
    start_cli,
    wait_until,
    write_yaml,
)

TWO_CPUS = hpcml.Profile(cpus_per_node=2, gpus_per_node=0)


@pytest.fixture
def space(tmp_path):
    return write_yaml(
        tmp_path / "space.yaml",
        lr={"log_uniform": [1e-4, 0.1]},
        batch_size={"choice": [25, 50]},
        dropout={"uniform": [0, 0.3]},
        model={"width": {"integer": [4, 32]}},
    )


def test_a_sweep_prunes_picks_a_winner_trains_its_ensemble_and_extends(recipe, space):
    options = {"space": space, "seeds": 2, "ensemble": 4, "on": TWO_CPUS}
    run = Run(hpcml.sweep(recipe, trials=8, **options))
    first = run.trials()
    assert {trial.state for trial in first} == {"done", "pruned"} and len(first) == 8
    pruned = next(trial for trial in first if trial.state == "pruned")
    assert sorted(path.name for path in run.members(pruned)[0].path.iterdir()) == [
        "member.json",
        "metrics.jsonl",
    ]
    assert len(hpcml.load(run).models) == 4
    best = hpcml.train(run.path / "best.yaml", seeds=4, on=hpcml.Profile(cpus_per_node=1, gpus_per_node=0))
    assert list(results(best).values()) == list(results(run).values())

    before = files(run.path / "members")
    assert hpcml.sweep(recipe, trials=8, **options).action == "skipped"
    hpcml.sweep(recipe, trials=12, **options)
    assert run.trials()[:8] == first and len({str(trial.values) for trial in run.trials()}) == 12
    assert files(run.path / "members").items() > before.items()
    with (run.path / "trials.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert len(rows) == 12 and int(rows[0]["trial"]) == run.winner().number
    assert "12 trials" in cli("status", run.path).stdout
    page = hpcml.report([run]).read_text()
    assert "Importance of each setting" in page and "Score against ensemble size" in page


@pytest.mark.faults
def test_a_killed_sweep_reruns_no_finished_trial_and_continues_the_running_ones(recipe, space, tmp_path):
    words = (
        "sweep",
        recipe,
        "task.step_seconds=0.06",
        "--space",
        space,
        "--trials",
        6,
        "--no-prune",
        "--cpus",
        2,
    )

    def midway():
        run = Run("run") if Run.exists(tmp_path / "run") else None
        trials = run.trials() if run else []
        begun = [
            one
            for one in trials
            if one.state == "running" and 0 < run.members(one)[0].record().saved_steps < 12
        ]
        return begun and any(trial.state == "done" for trial in trials) and begun[0]

    command = start_cli(*words, "--run", "run")
    cut_short = wait_until(midway)
    command.kill()
    command.wait()
    run = Run("run")
    finished = {
        trial.number: files(run.members(trial)[0].path) for trial in run.trials() if trial.state == "done"
    }
    (member,) = run.members(cut_short)
    (member.checkpoints / "step-999999999999.safetensors").write_text("so that the resume leaves a note")

    cli(*words, "--run", "run")
    trials = run.trials()
    assert [trial.state for trial in trials] == ["done"] * 6 and trials[
        cut_short.number
    ].values == cut_short.values
    assert all(files(run.members(trials[number])[0].path) == before for number, before in finished.items())
    assert member.record().notes[0].endswith("fell back to the checkpoint before it")
    assert member.weights.read_bytes() == results(hpcml.train(recipe, cut_short.values))["seed-0"][0]


@pytest.mark.faults
def test_failed_trials_are_recorded_with_their_cause_and_the_sweep_goes_on(recipe, tmp_path):
    space = write_yaml(tmp_path / "faults.yaml", **{"task.fault": {"grid": ["nan", "memory", "death", None]}})
    run = Run(hpcml.sweep(recipe, space=space, search="grid", on=TWO_CPUS))
    diverged, out_of_memory, killed, healthy = run.trials()
    assert (
        "diverged" in diverged.error and "OutOfMemoryError" in out_of_memory.error and "dying" in killed.error
    )
    assert run.winner() == healthy and hpcml.status(run)[0].state == "done"


@pytest.mark.faults
def test_trials_that_a_bug_spoilt_run_again_once_it_is_fixed(recipe, space, tmp_path):
    (tmp_path / "mine.py").write_text(TOY.read_text().replace("time.sleep(", "time.slep("))
    with pytest.raises(hpcml.RunError, match=r"no trial finished.*slep"):
        hpcml.sweep(recipe, {"task.class": "mine.py:Toy"}, space=space, trials=2, run="run", on=TWO_CPUS)
    (tmp_path / "mine.py").write_text(TOY.read_text())
    run = Run(hpcml.resume("run", update_code=True))
    assert run.winner() and not any(trial.error for trial in run.trials())


@pytest.mark.faults
def test_asha_prunes_ddp_trials_without_deadlock(recipe, tmp_path):
    space = write_yaml(tmp_path / "rates.yaml", lr={"grid": [0.05, 1e-6, 1e-7]})
    cli("sweep", recipe, "epochs=3", "--space", space, "--workers", 2, "--cpus", 2, "--run", "run")
    (status,) = hpcml.status("run")
    assert [trial.state for trial in status.trials] == ["done", "pruned", "pruned"]
    assert {member.layout.workers for member in status.members} == {2}


def test_selection_never_reads_the_test_split(recipe, space, tmp_path, monkeypatch):
    store = make_store(tmp_path / "own.zarr", ToySimulation(SimulationOptions()))
    (
        store / "y/c/4"
    ).unlink()  # Rows 256 on. Any read of them is refused; only the check at launch is let by.
    monkeypatch.setattr("hpcml.stores.store.Store.verify", lambda *_: None)
    run = hpcml.sweep(recipe, {"data": store}, space=space, minutes=0.01, on=TWO_CPUS)
    monkeypatch.undo()
    assert hpcml.status(run)[0].state == "done"
    with pytest.raises(hpcml.InputError, match="y/c/4 is missing"):
        hpcml.evaluate(run)
