import json

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import hpcml
from hpcml.stores.simulation import SimulationOptions
from hpcml.stores.store import Store
from tests.support import ToySimulation, begin_store, files, make_store

SIMULATION = ToySimulation(SimulationOptions())


def test_plain_zarr_reads_values_units_and_splits(store):
    group = zarr.open_group(store, mode="r")
    assert group.metadata.zarr_format == 3
    assert sorted(group.array_keys()) == ["split", "x", "y"]
    assert (group["x"].shards, group["x"].attrs["unit"]) == ((64, 4), "m")
    assert group["x"].compressors
    np.testing.assert_array_equal(group["x"][64:128], SIMULATION.generate(64, 128)["x"].astype("float32"))
    assert (group["split"][:] == group["split"].attrs["codes"]["test"]).sum() == 44


@given(st.sets(st.integers(0, 299), min_size=1))
def test_any_rows_read_as_they_were_written(_pristine_store, chosen):
    rows, opened = np.array(sorted(chosen)), Store(_pristine_store)
    read = np.concatenate([opened.read("x", block) for block in opened.blocks(["x"], rows)])
    np.testing.assert_array_equal(read, zarr.open_array(_pristine_store / "x")[:][rows])


def test_an_interrupted_store_is_refused_then_completed_to_the_same_bytes(store, tmp_path):
    writer = begin_store(tmp_path / "again", SIMULATION)
    for shard in (3, 1):
        writer.write_shard(shard, SIMULATION.generate)
    torn = tmp_path / "again/x/c/0/0"
    torn.parent.mkdir()
    torn.write_bytes(b"half a shard")
    writer.finish()
    with pytest.raises(hpcml.InputError, match="incomplete, with 2 of 5 shards"):
        hpcml.info(tmp_path / "again")
    assert begin_store(tmp_path / "again", SIMULATION).missing_shards() == [0, 2, 4]
    assert files(make_store(tmp_path / "again")) == files(store)


@pytest.mark.parametrize("name", ["x/c/1/0", "y/c/4", "split/c/0", "x/zarr.json"])
@pytest.mark.parametrize("problem", ["missing", "damaged"])
def test_a_bad_file_is_refused_by_name_and_can_be_mended(store, recipe, name, problem):
    whole = files(store)
    if problem == "missing":
        (store / name).unlink()
    else:
        content = bytearray((store / name).read_bytes())
        content[len(content) // 2] ^= 1
        (store / name).write_bytes(content)
    for use in (lambda: hpcml.info(store), lambda: hpcml.train(recipe)):
        with pytest.raises(hpcml.InputError, match=f"{name} is {problem}"):
            use()
    assert files(make_store(store)) == whole


def test_a_shard_lost_after_opening_is_not_read_as_zeros(store):
    opened = Store(store)
    (store / "x/c/1/0").unlink()
    with pytest.raises(hpcml.InputError, match="x/c/1/0 is missing"):
        opened.read("x", np.arange(60, 70))


def test_a_shard_of_zeros_is_not_taken_for_a_lost_one(tmp_path):
    class Zeros(ToySimulation):
        def generate(self, start, stop):
            return {name: 0 * values for name, values in super().generate(start, stop).items()}

    assert (
        not Store(make_store(tmp_path / "zeros", Zeros(SimulationOptions()))).read("y", np.arange(300)).any()
    )


def test_nan_from_a_simulation_is_refused_with_its_row(tmp_path):
    def generate(start, stop):
        values = SIMULATION.generate(start, stop)
        values["y"][6] = np.nan
        return values

    with pytest.raises(hpcml.RunError, match="y, row 70"):
        begin_store(tmp_path / "new", SIMULATION).write_shard(1, generate)


def test_nothing_else_at_the_path_is_overwritten(store, tmp_path):
    with pytest.raises(hpcml.InputError, match="seed: 0 -> 1"):
        begin_store(store, ToySimulation(SimulationOptions(seed=1)))
    with pytest.raises(hpcml.InputError, match="not an hpcml store"):
        begin_store(tmp_path, SIMULATION)


def test_a_newer_format_is_refused(store):
    metadata = json.loads((store / "zarr.json").read_text())
    metadata["attributes"]["hpcml"]["format_version"] += 1
    (store / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(hpcml.InputError, match="newer hpcml"):
        Store(store)


def test_the_bytes_do_not_depend_on_the_number_of_workers(tmp_path):
    for cpus in (1, 2):
        hpcml.simulate("reionization", f"{cpus}.zarr", {"samples": 32}, on=hpcml.Profile(cpus_per_node=cpus))
    assert files(tmp_path / "1.zarr") == files(tmp_path / "2.zarr")
    assert hpcml.simulate("reionization", "2.zarr", {"samples": 32}).action == "skipped"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["1.zarr", "2.zarr"]


def test_a_repair_that_fails_is_not_reported_as_finished(monkeypatch):
    def simulate():
        keys = {"samples": 16, "cells": 32}
        return hpcml.simulate("reionization", "a.zarr", keys, on=hpcml.Profile(cpus_per_node=1))

    def full_disk(*_):
        raise hpcml.RunError("no space left")

    (simulate().path / "power/c/0/0/0/0").unlink()
    monkeypatch.setattr("hpcml.stores.writer.write_json", full_disk)
    with pytest.raises(hpcml.RunError, match="no space left"):
        simulate()


def test_a_store_that_another_writer_has_just_sealed_is_left_alone(tmp_path):
    late = begin_store(tmp_path / "shared", SIMULATION)
    whole = files(make_store(tmp_path / "shared"))
    late.discard_damage(SIMULATION.splits())
    assert files(tmp_path / "shared") == whole
