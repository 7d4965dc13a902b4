import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hpcml
from hpcml.engine import checkpoints
from hpcml.engine.optimizer import Optimizer
from hpcml.runs.folder import MemberFolder, Run
from hpcml.runs.recipe import Recipe
from hpcml.stores.store import Store
from tests.engine.packs import ONE_CPU, train_pack, twins
from tests.support import TOY, results


def test_training_learns_and_keeps_the_best_weights(recipe):
    run = hpcml.train(recipe, {"epochs": 30, "schedule": "constant", "lr": 0.1})
    scores = [entry["score"] for entry in Run(run).members()[0].history()]
    assert min(scores) < scores[-1]
    assert hpcml.evaluate(run, {"split": "validation"}).metrics["rmse"] ** 2 == pytest.approx(
        min(scores), 1e-4
    )
    assert hpcml.evaluate(run).metrics["r2"] > 0.9


def test_tensorboard_reads_the_same_curve_once(recipe):
    hpcml.train(recipe, {"epochs": 3})
    (member,) = Run(hpcml.train(recipe)).members()
    events = EventAccumulator(str(member.path)).Reload().Scalars("score")
    assert [event.value for event in events] == pytest.approx([entry["score"] for entry in member.history()])


@pytest.mark.parametrize("steps", [1, 3, 8, 9, 47])
def test_a_member_stopped_after_any_step_ends_with_the_same_bits(recipe, tmp_path, monkeypatch, steps):
    monkeypatch.setattr("hpcml.engine.pack._POLL_SECONDS", 0)
    run = Run(hpcml.train(recipe, {"model.batch_norm": True, "task.torch_noise": True}, on=ONE_CPU))
    (twin,) = twins(run, tmp_path)
    train_pack(run, [twin], iter([False] * steps + [True]).__next__)
    assert (twin.record().state, twin.record().saved_steps) == ("interrupted", steps)
    train_pack(run, [twin])
    assert (twin.weights.read_bytes(), twin.metrics.read_bytes()) == results(run)["seed-0"]


def test_members_that_take_turns_match_those_trained_alone(recipe, tmp_path):
    run = Run(hpcml.train(recipe, {"task.torch_noise": True}, seeds=3, on=ONE_CPU))
    together = twins(run, tmp_path)
    train_pack(run, together, at_once=3)
    assert [twin.weights.read_bytes() for twin in together] == [
        weights for weights, _ in results(run).values()
    ]
    assert len(set(results(run).values())) == 3


@pytest.mark.parametrize(("fault", "cause"), [("nan", "diverged in epoch 1"), ("memory", "OutOfMemoryError")])
def test_a_bad_member_spoils_neither_its_pack_nor_the_mean(recipe, tmp_path, fault, cause):
    run = Run(hpcml.train(recipe, seeds=3, on=ONE_CPU))
    first, bad, last = twins(run, tmp_path)
    train_pack(
        run,
        [first, MemberFolder(bad.path, {"lr": 1e30} if fault == "nan" else {"task.fault": fault}), last],
        at_once=3,
    )
    assert cause in bad.record().error
    assert last.weights.read_bytes() == results(run)["seed-2"][0]

    run.members()[1].mark("failed", cause)
    ensemble = hpcml.load(run)
    assert list(ensemble.models) == ["seed-0", "seed-2"]
    assert ensemble.notes == [f"seed-1 is left out: {cause}"]


def test_a_failure_and_its_cause_show_in_status(recipe):
    with pytest.raises(hpcml.RunError, match="seed-0 failed: diverged"):
        hpcml.train(recipe, {"task.fault": "nan"}, run="run")
    (status,) = hpcml.status("run")
    assert status.state == "failed" and "diverged" in status.error


def test_a_poor_member_is_pointed_out(recipe):
    run = Run(hpcml.train(recipe, seeds=3, on=ONE_CPU))
    poor = run.members()[2]
    poor.write(poor.record().model_copy(update={"best_score": 100.0}))
    assert "seed-2 is included, but" in hpcml.evaluate(run).notes[0]


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: data[:-1] + b"\x55"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before_and_says_so(recipe, damage):
    keys = {"schedule": "constant", "checkpoint_seconds": 0}
    (member,) = Run(hpcml.train(recipe, keys | {"epochs": 3}, run="run")).members()
    _, newest = sorted(member.checkpoints.iterdir())
    newest.write_bytes(damage(newest.read_bytes()))
    assert results(hpcml.train(recipe, keys, run="run")) == results(hpcml.train(recipe, keys))
    assert member.record().notes == [
        f"the checkpoint {newest.name} was damaged: fell back to the checkpoint before it"
    ]


def test_checkpoints_hold_any_tensor_and_no_pickle(tmp_path):
    tied = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    tensors = {
        "a": tied,
        "b": tied,
        "n": torch.tensor(3),
        "h": torch.ones(2).bfloat16(),
        "none": torch.ones(0),
    }
    checkpoints.write(tmp_path / "file", tensors, {"step": 1})
    saved = checkpoints.read(tmp_path / "file")
    assert saved.values == {"step": 1}
    assert all(torch.equal(saved.tensors[name], tensor) for name, tensor in tensors.items())
    (tmp_path / "ordinary").touch()
    assert (tmp_path / "file").stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    torch.save(tensors, tmp_path / "pickle")
    with pytest.raises(hpcml.InputError, match="damaged"):
        checkpoints.read(tmp_path / "pickle")


def test_an_ensemble_gives_its_mean_spread_members_and_score_against_size(recipe, store):
    run = hpcml.train(recipe, {"task.noise": 0}, seeds=3, on=ONE_CPU)
    x, y = (Store(store).read(name, Store(store).rows("test")) for name in "xy")
    prediction, scored = hpcml.load(run).predict(x), hpcml.evaluate(run)

    def rmse(values):
        return pytest.approx(np.sqrt(np.mean((values - y) ** 2)), rel=1e-4)

    assert scored.metrics["rmse"] == rmse(prediction.mean)
    assert scored.members["seed-2"]["rmse"] == rmse(prediction.members[2])
    assert scored.by_size[1]["rmse"] == rmse(prediction.members[:2].mean(0))
    assert scored.spread == pytest.approx(np.sqrt(np.mean(prediction.spread**2)), rel=1e-3)


@pytest.mark.parametrize(("clip_norm", "length"), [(None, 5.0), (10, 5.0), (1, 1.0)])
def test_only_a_gradient_longer_than_clip_norm_is_scaled_down(recipe, clip_norm, length):
    model = torch.nn.Linear(1, 1)
    adam = Optimizer(model, Recipe.load(recipe, {"clip_norm": clip_norm}), torch.device("cpu"))
    model.weight.grad, model.bias.grad = torch.tensor([[3.0]]), torch.tensor([4.0])
    adam.step()
    means = [adam.state[f"mean/{name}"].item() for name in ("weight", "bias")]
    assert means == pytest.approx([0.1 * 0.6 * length, 0.1 * 0.8 * length], rel=1e-5)


def test_a_negative_score_picks_weights_and_stops_as_a_positive_one_does(recipe, tmp_path):
    (tmp_path / "toy.py").write_text(
        TOY.read_text()
        + "\n\nclass Negative(Toy):\n    def error(self, model, batch):\n"
        + "        return self.loss(model, batch).double() - 5\n"
    )
    keys = {"epochs": 30, "schedule": "constant", "lr": 0.1, "patience": 2, "precision": "float32"}
    positive, negative = (
        Run(hpcml.train(recipe, keys | {"task.class": f"toy.py:{name}"})).members()[0]
        for name in ("Toy", "Negative")
    )
    assert negative.record().stopped_early
    assert negative.record().best_score == pytest.approx(positive.record().best_score - 5)
    assert negative.weights.read_bytes() == positive.weights.read_bytes()


def test_training_leaves_the_callers_settings_alone(recipe):
    before = torch.get_num_threads(), torch.get_rng_state()
    hpcml.train(recipe)
    assert torch.get_num_threads() == before[0] and torch.equal(torch.get_rng_state(), before[1])
