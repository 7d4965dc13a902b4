import numpy as np
import pytest
import torch

from hpcml.errors import InputError
from hpcml.reionization.simulator.density import Box, DensityFields
from hpcml.reionization.simulator.light_cone import DENSITY_REDSHIFT, LightCone
from hpcml.reionization.simulator.simulation import ReionizationOptions, ReionizationSimulation
from hpcml.reionization.simulator.sources import PRIOR_HIGH, PRIOR_LOW, Sources


def simulation_of(**keys):
    return ReionizationSimulation(ReionizationOptions.parse(keys))


@pytest.mark.parametrize(("keys", "sizes"), [({}, [12000, 2000, 1945]), ({"samples": 16}, [12, 2, 2])])
def test_splits_share_out_every_row_in_the_papers_proportions(keys, sizes):
    splits = list(simulation_of(**keys).splits().values())
    assert [len(split) for split in splits] == sizes
    assert np.concatenate(splits).tolist() == list(range(sum(sizes)))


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


def test_gas_is_ionised_progressively_along_each_band():
    box = Box(256, 32)
    density = DensityFields(box, DENSITY_REDSHIFT, "cpu").draw(np.random.default_rng(0))
    brightness_k, _ = LightCone(box, 15, "cpu")(density, Sources(-1.3, 0.5, -1.0, -0.5, 8.7, 0.5))
    for band in brightness_k:
        assert band[-8:].mean() < 0.92 * band[:8].mean()
