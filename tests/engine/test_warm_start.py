import shutil
from pathlib import Path

import pytest
import torch

import hpcml
from hpcml.commands.train import request_for
from hpcml.engine import checkpoints
from hpcml.engine.assembly import Assembly
from hpcml.runs.folder import Run
from hpcml.runs.records import Counts, Trial
from hpcml.runs.space import Sweep, load_space
from tests.engine.packs import ONE_CPU, train_pack, twins
from tests.support import TOY, results, write_yaml

WARM = {"warm_start": "source", "schedule": "constant", "lr": 1e-3, "epochs": 2}
RUINOUS = WARM | {"lr": 3.0}


@pytest.fixture
def source(recipe):
    return Run(hpcml.train(recipe, {"epochs": 3}, seeds=2, run="source", on=ONE_CPU))


def weights(member):
    return checkpoints.read(member.weights).tensors


def test_training_goes_on_from_the_weights_with_a_fresh_optimiser(recipe, source):
    (member,) = Run(hpcml.train(recipe, WARM)).members()
    assert member.history()[0]["score"] < source.members()[0].record().best_score
    assert (member.record().best_epoch, member.record().notes) == (2, [])
    assert checkpoints.latest(member.checkpoints, print).tensors["adam/steps/layers.0.bias"] == 16


def test_members_wrap_round_and_keep_weights_that_no_epoch_beats(recipe, source):
    run = Run(hpcml.train(recipe, RUINOUS | {"seed": 5}, seeds=3, on=ONE_CPU))
    for member, theirs in zip(run.members(), 2 * source.members(), strict=False):
        torch.testing.assert_close(weights(member), weights(theirs), rtol=0, atol=0)
        record = member.record()
        assert (record.best_epoch, record.best_score) == (0, theirs.record().best_score)
        assert record.notes == ["no epoch beat the warm start, so its weights are kept: try a lower lr"]


def test_scales_come_with_the_weights(recipe):
    Path("toy.py").write_text(
        TOY.read_text()
        + "\n\nclass Scaled(Toy):\n    def calibrate(self, model, batch):\n"
        + "        model.layers[1].running_var *= 100\n"
    )
    keys = {"task.class": "toy.py:Scaled", "model.batch_norm": True, "epochs": 1}
    first, second = (
        Run(hpcml.train(recipe, keys | more, run=name)).members()[0]
        for name, more in {"source": {}, "warm": {"warm_start": "source"}}.items()
    )
    start_score = checkpoints.latest(second.checkpoints, print).values["start_score"]
    assert start_score == first.record().best_score


def test_the_weights_identify_the_run_and_their_path_does_not(recipe, source):
    first = hpcml.train(recipe, WARM)
    shutil.copytree("source", "copy")
    again = hpcml.train(recipe, WARM | {"warm_start": "copy"})
    assert (again.path, again.action) == (first.path, "skipped")
    hpcml.train(recipe, {"epochs": 5}, run="source", on=ONE_CPU)
    assert hpcml.train(recipe, WARM, dry_run=True).path != first.path
    with pytest.raises(hpcml.InputError, match=r"different run \(warm_start: .*use `hpcml resume`"):
        hpcml.train(recipe, WARM, run=first.path)


@pytest.mark.parametrize("keys", [WARM, RUINOUS])
def test_a_run_starts_and_resumes_to_the_same_bits_without_its_source(
    recipe, source, tmp_path, monkeypatch, keys
):
    monkeypatch.setattr("hpcml.engine.pack._POLL_SECONDS", 0)
    run = Run(hpcml.train(recipe, keys, on=ONE_CPU))
    shutil.rmtree("source")
    (twin,) = twins(run, tmp_path)
    train_pack(run, [twin], iter([False] * 3 + [True]).__next__)
    train_pack(run, [twin])
    expected = results(run)
    assert (twin.weights.read_bytes(), twin.metrics.read_bytes()) == expected["seed-0"]
    shutil.rmtree(run.path / "members")
    assert results(hpcml.resume(run)) == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model.width": 8}, r"layers.0.weight is of shape \[16, 4\] in them and of shape \[8, 4\] in the"),
        ({"model.batch_norm": True}, "layers.1.weight is absent in them"),
        ({"warm_start": "sauce"}, "warm_start=sauce: there is no run at 'sauce': did you mean 'source'"),
    ],
)
def test_weights_that_do_not_fit_are_refused_before_anything_starts(recipe, source, keys, message):
    with pytest.raises(hpcml.InputError, match=message):
        hpcml.train(recipe, WARM | keys, run="run")
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"model.width": {"choice": [16, 8]}}, "do not fit"),
        ({"warm_start": {"choice": ["a"]}}, "be searched"),
    ],
)
def test_a_space_that_the_weights_do_not_fit_is_refused(recipe, source, tmp_path, space, message):
    with pytest.raises(hpcml.InputError, match=message):
        hpcml.sweep(recipe, WARM, space=write_yaml(tmp_path / "space.yaml", **space))


def test_trials_start_warm_and_their_winner_is_a_warm_start_too(recipe, source, tmp_path):
    settings = Sweep.parse(
        {
            "space": load_space(write_yaml(tmp_path / "space.yaml", lr={"grid": [1e-3]})),
            "search": "grid",
            "prune": False,
        }
    )
    request, _ = request_for(Assembly.load(recipe, WARM), recipe, Counts(trials=1), settings)
    sweep = request.apply(tmp_path / "sweep")
    trial = Trial(number=0, values={"lr": 1e-3}, state="done", seeds=1)
    train_pack(sweep, sweep.members(trial))
    trial.scores = {2: sweep.members(trial)[0].history()[-1]["score"]}
    sweep.save_trial(trial)
    assert sweep.winner().score < source.members()[0].record().best_score
    (member,) = Run(hpcml.train(recipe, RUINOUS | {"warm_start": sweep.path})).members()
    assert member.record().best_score == sweep.winner().score
