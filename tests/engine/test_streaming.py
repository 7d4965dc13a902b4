import os
import threading
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import hpcml
from hpcml.engine import checkpoints
from hpcml.engine.data import Examples, concatenate
from hpcml.engine.draws import Draws
from hpcml.engine.streaming import Streamed, load_split
from hpcml.errors import JobError
from hpcml.runs.folder import Run
from hpcml.stores import store as stores
from hpcml.stores.store import Store
from tests.engine.packs import ONE_CPU, train_as_team, train_pack, twins
from tests.support import results, saved_steps, start_cli, wait_for_more_saved

CPU = torch.device("cpu")
# The toy store has 4,060 bytes for training and 1,060 for validation.
STREAMED = {"memory_gib": 2200 / 2**30, "epochs": 2}
"""Four windows of two steps."""
ALL_STREAMED = {"memory_gib": 1000 / 2**30, "epochs": 2, "batch_size": 15}


class Copies(hpcml.Task):
    """Makes several examples of each row, each smaller than the row and with a value of its own."""

    def __init__(self, copies):
        self.copies = copies

    def rows(self, split, rows):
        return rows[rows % 7 != 3]

    def examples(self, rows, draws):
        return {"id": (rows["y"][:, None] + draws.uniform("id", self.copies)).flatten().double()}

    def batch(self, examples, draws):
        return examples | {"key": draws.keys}

    def loss(self, model, batch):
        raise NotImplementedError


class Positive(Copies):
    def examples(self, rows, draws):
        return {"y": rows["y"][rows["y"] > 0]}


def both(store, copies, share):
    resident = Examples.load(Copies(copies), Store(store), "train", CPU)
    streamed = load_split(resident.task, Store(store), "train", CPU, share * 8 * len(resident) / 2**30)
    assert isinstance(streamed, Streamed) and len(streamed) == len(resident)
    return resident, streamed


def steps(split, seed, batch_size, first_step, until_epoch):
    """Each step's examples, as pairs of a value and the key of its draws."""
    batches = (
        split.batch(positions, Draws(keys))
        for positions, keys in split.selections(seed, batch_size, first_step, until_epoch)
    )
    return [list(zip(batch["id"].tolist(), batch["key"].tolist(), strict=True)) for batch in batches]


@settings(max_examples=10)
@given(st.integers(3, 6), st.floats(0.4, 0.99), st.integers(1, 90), st.integers(0, 99), st.floats(0, 0.99))
def test_each_epoch_has_each_example_once_with_its_resident_draws_and_resumes_anywhere(
    _pristine_store, copies, share, batch_size, seed, resumed_at
):
    resident, streamed = both(_pristine_store, copies, share)
    assume(batch_size <= streamed.largest_batch)
    seen, per_epoch = steps(streamed, seed, batch_size, 0, 2), len(resident) // batch_size
    assert [len(batch) for batch in seen] == [batch_size] * 2 * per_epoch
    for epoch in range(2):
        examples = Counter(pair for batch in seen[epoch * per_epoch :][:per_epoch] for pair in batch)
        (everything,) = steps(resident, seed, len(resident), epoch, epoch + 1)
        assert set(examples.values()) == {1} and examples.keys() <= set(everything)
    first = int(resumed_at * len(seen))
    assert steps(streamed, seed, batch_size, first, 2) == seen[first:]
    assert streamed._buffer.tensors["id"].nbytes < share * resident.tensors["id"].nbytes


def test_batches_mix_the_whole_split_anew_for_each_epoch_and_seed(store):
    resident, streamed = both(store, 4, 0.5)
    number = {value: index for index, value in enumerate(resident.tensors["id"].tolist())}
    orders = [
        np.array([[number[value] for value, _ in batch] for batch in steps(streamed, seed, 24, first, until)])
        for seed, first, until in [(0, 0, 1), (0, len(resident) // 24, 2), (1, 0, 1)]
    ]
    for order in orders:
        assert order.std(axis=1).mean() > 0.8 * order.std()
        assert (np.abs(np.diff(order)) == 1).mean() < 0.05
    first_windows = [set(order[:5].ravel()) for order in orders]
    assert all(len(first_windows[0] & other) < 60 for other in first_windows[1:])


def test_streamed_workers_share_out_the_same_fixed_batches(store):
    resident, streamed = both(store, 4, 0.5)
    expected = concatenate(list(resident.fixed_batches(5)))
    torch.testing.assert_close(concatenate(list(streamed.fixed_batches(5))), expected, rtol=0, atol=0)
    shares = concatenate([batch for rank in range(3) for batch in streamed.fixed_batches(5, rank, 3)])
    assert sorted(shares["key"].tolist()) == sorted(expected["key"].tolist())


def test_a_task_that_drops_examples_loads_whole_but_does_not_stream(store, monkeypatch):
    monkeypatch.setattr(stores, "_BLOCK_BYTES", 1)
    task, opened = Positive(1), Store(store)
    y = opened.read("y", task.rows("train", opened.rows("train")))
    assert load_split(task, opened, "train", CPU, 1).tensors["y"].tolist() == y[y > 0].tolist()
    with pytest.raises(hpcml.InputError, match="more examples from some rows"):
        load_split(task, opened, "train", CPU, 1e-7)


def test_a_streamed_member_stopped_after_any_step_ends_with_the_same_bits(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcml.engine.pack._POLL_SECONDS", 0)
    run = Run(hpcml.train(recipe, STREAMED | {"model.batch_norm": True}, on=ONE_CPU))
    (twin,) = twins(run, tmp_path)
    for more, total in [(1, 1), (3, 4), (4, 8), (7, 15)]:
        train_pack(run, [twin], iter([False] * more + [True]).__next__)
        assert twin.record().saved_steps == total
        assert not [thread for thread in threading.enumerate() if thread.name.startswith("hpcml-reader")]
    train_pack(run, [twin])
    assert (twin.weights.read_bytes(), twin.metrics.read_bytes()) == results(run)["seed-0"]


def test_a_killed_streamed_run_resumes_to_the_same_bits(recipe):
    keys = STREAMED | {"checkpoint_seconds": 0, "task.step_seconds": 0.05}
    command = start_cli("train", recipe, *(f"{key}={value}" for key, value in keys.items()), "--run", "run")
    wait_for_more_saved("run")
    command.kill()
    command.communicate()
    assert saved_steps("run") < 16
    assert results(hpcml.resume("run")) == results(hpcml.train(recipe, STREAMED))


def test_streamed_members_of_a_pack_match_those_trained_alone(recipe, tmp_path):
    run = Run(hpcml.train(recipe, STREAMED, seeds=2, on=ONE_CPU))
    together = twins(run, tmp_path)
    train_pack(run, together, at_once=2)
    assert [twin.weights.read_bytes() for twin in together] == [pair[0] for pair in results(run).values()]


def test_two_streaming_workers_match_one_and_evaluate_gives_their_score(recipe, tmp_path):
    run = Run(hpcml.train(recipe, ALL_STREAMED | {"precision": "float32", "clip_norm": 0.5}, on=ONE_CPU))
    (one,), (two,) = run.members(), twins(run, tmp_path)
    train_as_team(run, two, workers=2)
    assert two.record().layout.workers == 2
    weights = [checkpoints.read(member.weights).tensors for member in (two, one)]
    torch.testing.assert_close(*weights, rtol=1e-4, atol=1e-5)
    assert two.history() == [pytest.approx(entry, rel=1e-4) for entry in one.history()]
    scored = hpcml.evaluate(run, {"split": "validation"})
    assert (scored.examples, scored.metrics["rmse"] ** 2) == (
        53,
        pytest.approx(two.record().best_score, 1e-4),
    )


def test_a_budget_too_small_for_the_batch_says_so(recipe):
    with pytest.raises(hpcml.RunError, match="streams batches of at most 39: raise it, or lower batch_size"):
        hpcml.train(recipe, STREAMED | {"batch_size": 40})


def test_a_shard_is_hashed_once_until_it_changes(store, monkeypatch):
    hashed, digest = [], stores.file_digest
    monkeypatch.setattr(stores, "file_digest", lambda path: hashed.append(path.name) or digest(path))
    monkeypatch.setattr(stores, "_SETTLED_NS", 0)
    shard = store / "y/c/1"
    for _ in range(3):
        Store(store).read("y", np.arange(64, 70))
    assert sorted(hashed) == ["1", "zarr.json"]
    before = shard.stat()
    shard.write_bytes(shard.read_bytes()[::-1])
    os.utime(shard, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(hpcml.InputError, match="y/c/1 is damaged"):
        Store(store).read("y", np.arange(64, 70))


def test_a_shard_lost_while_streaming_stops_the_job_and_blames_no_member(
    recipe, store, tmp_path, monkeypatch
):
    monkeypatch.setattr("hpcml.engine.pack._POLL_SECONDS", 0)
    run = Run(hpcml.train(recipe, STREAMED, on=ONE_CPU))
    (twin,) = twins(run, tmp_path)
    looks = iter(range(99))
    # It may go between the reading thread's check and its read.
    with pytest.raises(JobError, match=r"x/c/1/0 is missing|No such file.*x/c/1/0"):
        train_pack(run, [twin], lambda: next(looks) == 2 and (store / "x/c/1/0").unlink())
    assert twin.record().state != "failed"
