import sys
from dataclasses import astuple

import numpy as np
import pytest
import torch

import hpcml
from hpcml.errors import InputError
from hpcml.reionization.simulator.density import Box, DensityFields
from hpcml.reionization.simulator.light_cone import DENSITY_REDSHIFT, LightCone
from hpcml.reionization.simulator.priors import History, Physics, Pipeline, draw_finished
from hpcml.reionization.simulator.simulation import (
    VARIED_REVISION,
    VARIED_ROWS_PER_FIELD,
    ReionizationOptions,
    ReionizationSimulation,
)
from hpcml.reionization.simulator.sources import PRIOR_HIGH, PRIOR_LOW, Sources
from hpcml.stores.writer import StoreWriter, describe


def simulation_of(**keys):
    return ReionizationSimulation(ReionizationOptions.parse(keys))


@pytest.mark.parametrize(("keys", "sizes"), [({}, [12000, 2000, 1945]), ({"samples": 16}, [12, 2, 2])])
def test_splits_share_out_every_row_in_the_papers_proportions(keys, sizes):
    splits = list(simulation_of(**keys).splits().values())
    assert [len(split) for split in splits] == sizes
    assert np.concatenate(splits).tolist() == list(range(sum(sizes)))


def test_a_store_for_checking_has_only_test_rows():
    assert [len(rows) for rows in simulation_of(samples=20, split="test").splits().values()] == [0, 0, 20]


@pytest.mark.parametrize("samples", [64, 1001, 64_000])
def test_varied_rows_that_share_a_field_share_a_split_and_a_shard(samples):
    simulation = simulation_of(sources="varied", samples=samples)
    fields = [set(rows // VARIED_ROWS_PER_FIELD) for rows in simulation.splits().values()]
    assert all(fields)
    assert sum(map(len, fields)) == len(set.union(*fields)) == -(-samples // VARIED_ROWS_PER_FIELD)
    assert simulation.shard_rows % VARIED_ROWS_PER_FIELD == 0


def test_a_few_varied_rows_are_fully_ionised_and_have_no_signal():
    finished = [draw_finished(np.random.default_rng([0, field]), 8) for field in range(1000)]
    assert 0.005 < np.mean(finished) < 0.02
    field = np.any(finished, axis=1).argmax()
    rows = simulation_of(sources="varied", cells=32).generate(8 * field, 8 * field + 8, "cpu")
    for name in ("power", "neutral_fraction"):
        np.testing.assert_array_equal(~rows[name].reshape(8, -1).any(axis=1), finished[field])


def test_a_varied_row_does_not_depend_on_how_the_work_is_cut():
    simulation = simulation_of(sources="varied", cells=32)
    whole, part = simulation.generate(0, 16, "cpu"), simulation.generate(11, 14, "cpu")
    assert simulation.rows == 64_000
    for name, spec in simulation.arrays.items():
        assert (whole[name].shape, whole[name].dtype) == ((16, *spec.shape), spec.dtype)
        np.testing.assert_array_equal(part[name], whole[name][11:14])


def test_varied_rows_change_only_with_the_revision_that_their_store_records():
    simulation = simulation_of(sources="varied", cells=32)
    rows = simulation.generate(0, 32, "cpu")
    means = np.log(rows["power"] + 1e-9).mean(), rows["neutral_fraction"].mean()
    assert (simulation.attributes["revision"], *means) == pytest.approx((1, -6.8224, 0.4959), abs=2e-3)


def test_varied_priors_change_only_with_that_revision():
    rng, numbers = np.random.default_rng(0), []
    for _ in range(1000):
        physics = Physics.draw(rng)
        for draw in physics, History.draw(rng, 0.5, physics.scheme), Pipeline.draw(rng):
            numbers += [np.ravel(value) for value in astuple(draw) if not isinstance(value, str)]
    assert (VARIED_REVISION, np.arcsinh(np.concatenate(numbers)).sum()) == pytest.approx(
        (1, 54178.19), abs=0.01
    )


def test_a_varied_store_is_not_taken_up_under_another_revision(tmp_path, monkeypatch):
    keys = {"sources": "varied", "cells": 32, "samples": 64}
    simulation = simulation_of(**keys)
    StoreWriter.create(tmp_path / "half.zarr", describe("reionization", simulation), simulation.splits())
    monkeypatch.setattr("hpcml.reionization.simulator.simulation.VARIED_REVISION", 2)
    with pytest.raises(InputError, match="revision: 1 -> 2"):
        hpcml.simulate("reionization", tmp_path / "half.zarr", keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"sources": "varied", "simulator": "21cmfast"}, "leave out simulator"),
        ({"sources": "varied", "window": "none"}, "leave out window"),
        ({"sources": "varied", "window": "hann"}, "leave out window"),
        ({"sources": "varied", "samples": 32}, "samples=64 or more"),
        ({"sources": "varied", "cells": 200}, "2 Mpc or more"),
        ({"sources": "halos", "simulator": "21cmfast", "cells": 512}, "1 Mpc or more"),
        ({"sources": "halos"}, "needs simulator=21cmfast"),
        ({"sources": "halos", "simulator": "21cmfast", "max_radius_mpc": 20}, "leave out max_radius_mpc"),
        ({"simulator": "21cmfast", "max_radius_mpc": 90}, "a third of box_mpc"),
    ],
)
def test_keys_that_a_simulator_cannot_honour_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        simulation_of(**keys)


def test_a_store_records_only_the_keys_that_its_sources_use():
    halos = ReionizationOptions.parse({"sources": "halos", "simulator": "21cmfast"})
    assert (halos.samples, halos.split) == (100, "test")
    every = ReionizationOptions().model_dump().keys()
    assert every == ReionizationOptions.model_fields.keys()
    assert every - halos.model_dump().keys() == {"max_radius_mpc"}
    varied = simulation_of(sources="varied")
    recorded = describe("reionization", varied).parameters
    assert every - recorded.keys() == {"max_radius_mpc", "window"}
    assert ReionizationOptions.parse(recorded) == varied.options


def test_without_21cmfast_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "py21cmfast", None)
    with pytest.raises(InputError, match=r"pip install '\.\[21cmfast\]'"):
        simulation_of(simulator="21cmfast")


def test_a_row_depends_only_on_the_seed_and_its_number(rows):
    again = simulation_of(samples=5000, cells=32).generate(7, 9, "cpu")
    other = simulation_of(samples=5000, cells=32, seed=1).generate(7, 9, "cpu")
    for name, array in rows.items():
        np.testing.assert_array_equal(again[name], array[7:9].numpy())
        assert (other[name] != again[name]).all()


def test_rows_are_as_the_schema_declares(simulation, rows):
    for name, spec in simulation.arrays.items():
        assert (rows[name].shape[1:], rows[name].numpy().dtype) == (spec.shape, spec.dtype)
    assert (rows["power"] >= 0).all()
    assert (rows["parameters"] >= torch.tensor(PRIOR_LOW)).all()
    assert (rows["parameters"] <= torch.tensor(PRIOR_HIGH)).all()


def test_labels_fall_with_time_and_spread_as_the_papers_do(rows):
    labels = rows["neutral_fraction"]
    assert (labels.diff() <= 0).all()
    assert labels.std(0).tolist() == pytest.approx([0.19, 0.24, 0.29], abs=0.04)


def test_a_grid_too_coarse_for_the_bins_is_refused_before_any_work():
    with pytest.raises(InputError, match="no modes in the bins"):
        simulation_of(cells=16)


def test_a_neutral_uniform_universe_has_the_textbook_brightness():
    dark = Sources(-9, 0, -9, 0, 10, 0.5)
    brightness_k, neutral = LightCone(Box(256, 32), 15, "cpu")(torch.zeros(32, 32, 32), dark)
    assert neutral.tolist() == pytest.approx([1, 1, 1])
    # 27 mK at z = 9 for Ω_b h² = 0.023 and Ω_m h² = 0.15, scaled to our cosmology and to the bands.
    assert [band.mean() for band in brightness_k] == pytest.approx([0.02563, 0.02450, 0.02350], rel=2e-3)


def test_infall_doubles_the_brightness_of_waves_along_the_line_of_sight_alone():
    dark, cone = Sources(-9, 0, -9, 0, 10, 0.5), LightCone(Box(256, 32), 15, "cpu")
    wave = 0.01 * torch.sin(torch.arange(32) * torch.pi / 4).expand(32, 32, 32)
    uniform = cone(torch.zeros(32, 32, 32), dark)[0][1]
    across, along = (cone(field.clone(), dark)[0][1] / uniform - 1 for field in (wave, wave.permute(2, 0, 1)))
    assert along.std() / across.std() == pytest.approx(2, rel=0.03)


def test_gas_is_ionised_progressively_along_each_band():
    box = Box(256, 32)
    density = DensityFields(box, DENSITY_REDSHIFT, "cpu").draw(np.random.default_rng(0))
    brightness_k, _ = LightCone(box, 15, "cpu")(density, Sources(-1.3, 0.5, -1.0, -0.5, 8.7, 0.5))
    for band in brightness_k:
        assert band[-8:].mean() < 0.92 * band[:8].mean()
