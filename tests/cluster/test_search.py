"""The search's decisions, with made-up scores in place of training."""

import json
import math

import pytest

import hpcml
from hpcml.cluster.search import Search, rungs
from hpcml.runs.folder import Run
from hpcml.runs.recipe import Recipe
from hpcml.runs.records import Counts, MemberRecord
from hpcml.runs.space import Dimension, Sweep
from tests.support import write_yaml

LR = {"lr": {"log_uniform": [1e-6, 1]}}


@pytest.fixture
def sweep_folder(recipe):
    def make(space=LR, search="tpe", prune=True, name="run", **counts):
        run = Run(hpcml.train(recipe, {"epochs": 9}, run=name))
        dimensions = {key: Dimension.read(key, entry) for key, entry in space.items()}
        run.record.sweep = Sweep(space=dimensions, search=search, prune=prune)
        run.record.counts = Counts(**{"trials": 100, **counts})
        return run

    return make


def play(run, search, score):
    """Take the next trial as far as it is allowed."""
    trial = search.next_trial()
    for member in run.members(trial):
        member.write(MemberRecord(state="done", epoch=9))
        member.metrics.write_text((json.dumps({"score": score(member.overrides)}) + "\n") * 9)
    assert not all(search.judge(trial, epoch) for epoch in search.rungs_left(trial))
    return trial


def distance(values):
    return abs(math.log10(values["lr"]) + 2)


def test_rungs_are_a_ninth_a_third_and_all_of_the_epochs():
    assert [rungs(40, True), rungs(3, True), rungs(1, True), rungs(40, False)] == [
        [4, 13, 40],
        [1, 3],
        [1],
        [40],
    ]


def test_a_rebuilt_pruner_remembers_its_rungs(sweep_folder):
    run = sweep_folder()
    states = [play(run, Search(run), lambda _, score=score: score).state for score in (2, 3, 4, 1, 5)]
    assert states == ["done", "pruned", "pruned", "done", "pruned"]
    assert run.winner().number == 3


def test_a_rebuilt_search_proposes_what_an_unbroken_one_would(sweep_folder):
    unbroken, rebuilt = sweep_folder(name="unbroken"), sweep_folder(name="rebuilt")
    search = Search(unbroken)
    proposals = [play(unbroken, search, distance).values for _ in range(16)]
    assert [play(rebuilt, Search(rebuilt), distance).values for _ in range(16)] == proposals
    assert len({values["lr"] for values in proposals}) == 16


def test_tpe_closes_in_where_random_search_does_not(sweep_folder):
    def late_distance(kind):
        run = sweep_folder(search=kind, name=kind)
        search = Search(run)
        return sum([distance(play(run, search, distance).values) for _ in range(50)][25:])

    assert late_distance("tpe") < 0.6 * late_distance("random")


def test_a_trial_is_judged_by_its_mean_over_seeds_not_by_a_lucky_one(sweep_folder):
    run = sweep_folder(seeds=3)
    search = Search(run)
    steady, lucky = (
        play(run, search, lambda _: 2),
        play(run, search, lambda values: [0, 4, 5][values["seed"]]),
    )
    assert (steady.state, lucky.state, lucky.score) == ("done", "pruned", 3)


def test_grid_keys_are_visited_in_turn_while_the_rest_are_sampled(sweep_folder):
    run = sweep_folder(LR | {"batch_size": {"grid": [8, 16]}, "model.width": {"grid": [1, 2, 3]}})
    search = Search(run)
    values = [search.next_trial().values for _ in range(6)]
    assert (
        len({(one["batch_size"], one["model.width"]) for one in values})
        == len({one["lr"] for one in values})
        == 6
    )


def test_the_results_are_written_by_the_time_that_the_sweep_counts_as_finished(sweep_folder):
    run = sweep_folder(trials=3)
    search = Search(run)
    trials = [play(run, search, lambda _, score=score: score) for score in (2, 1, 3)]
    assert run.is_searched() and len((run.path / "trials.csv").read_text().splitlines()) == 4
    assert Recipe.load(run.path / "best.yaml", {}).lr == trials[1].values["lr"]


def test_a_trial_that_was_stopped_short_of_its_rung_is_not_scored(sweep_folder):
    search = Search(sweep_folder())
    trial = search.next_trial()
    assert not search.judge(trial, 1)
    assert search.next_trial() is trial and not trial.scores


def test_a_deleted_trial_is_made_up_for(sweep_folder):
    run = sweep_folder(trials=2)
    for _ in range(2):
        play(run, Search(run), distance)
    (run.path / "trials/0000.json").unlink()
    assert play(run, Search(run), distance).number == 2 and run.is_searched()


def test_a_spent_time_budget_stays_spent(sweep_folder):
    run = sweep_folder(trials=None, minutes=1e-9)
    play(run, Search(run), distance)
    assert Search(run).next_trial() is None and run.is_searched()


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"lrr": {"uniform": [0.1, 1]}}, "did you mean 'lr'"),
        ({"model.widht": {"choice": [1]}}, "did you mean 'model.width'"),
        ({"lr": {"loguniform": [0.1, 1]}}, "did you mean 'log_uniform'"),
        ({"lr": {"uniform": [1, 0.1]}}, "low below high"),
        ({"lr": {"log_uniform": [0, 1]}}, "above zero"),
        ({"lr": [0.1, 1]}, "needs one of"),
        ({"dropout": {"uniform": [0, 1.5]}}, "dropout=1.5"),
        ({"batch_size": {"uniform": [8, 64]}}, "batch_size=.*integer"),
        ({"epochs": {"integer": [1, 9]}}, "cannot be searched"),
    ],
)
def test_a_bad_space_is_refused_before_anything_starts(recipe, tmp_path, space, cause):
    with pytest.raises(hpcml.InputError, match=cause):
        hpcml.sweep(recipe, space=write_yaml(tmp_path / "space.yaml", **space))
    assert not (tmp_path / "runs").exists()
