import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcml.reionization.simulator import cosmology, halos
from hpcml.reionization.simulator.density import Box, DensityFields
from hpcml.reionization.simulator.ionisation import ExcursionSet, radii_mpc
from hpcml.reionization.simulator.sources import PRIOR_HIGH, PRIOR_LOW, Sources

BOX = Box(64, 16)
PLANES = np.arange(BOX.cells)
FIDUCIAL = Sources(-1.3, 0.5, -1.0, -0.5, 8.7, 0.5)
DENSITY = DensityFields(BOX, 7.0, "cpu").draw(np.random.default_rng(0))


@pytest.fixture(scope="module")
def evolving():
    """The whole box at each of four redshifts, the middle two of which fall between the table's nodes."""
    redshifts = np.array([8.4, 7.7, 7.0, 6.3])
    return redshifts, ExcursionSet(BOX, np.tile(PLANES, 4), redshifts.repeat(BOX.cells), 7.0, 15, "cpu")


def cell_by_cell(density, redshift, efficiency):
    """The textbook algorithm for a coeval box, with no tables or thresholds."""
    budget = halos.mass_fractions(np.array([redshift]))[0] @ efficiency
    for index, radius in enumerate(radii_mpc(BOX, 15)):
        keep = (0.41357 * BOX.wavenumbers_per_mpc() * radius <= 1) | (index == 0)
        smoothed = np.fft.irfftn(np.fft.rfftn(density) * keep).clip(-1)
        photons = halos.conditional_mass_fractions(redshift, smoothed.ravel(), radius) @ efficiency
        photons *= budget / photons.mean()
        if index == 0:
            neutral = (1 - photons).clip(0)
        neutral[photons > 1] = 0
    return neutral.reshape(BOX.shape)


def test_one_pass_over_radii_matches_a_separate_coeval_box_at_each_redshift(evolving):
    redshifts, excursion_set = evolving
    boxes = excursion_set.neutral_fraction(DENSITY, FIDUCIAL.efficiency()).split(BOX.cells)
    assert boxes[0].mean() > 0.5 > 0.3 > boxes[-1].mean()
    for redshift, box in zip(redshifts, boxes, strict=True):
        density = DENSITY.double().numpy() * cosmology.growth(redshift) / cosmology.growth(7.0)
        assert np.abs(box.numpy() - cell_by_cell(density, redshift, FIDUCIAL.efficiency())).mean() < 0.002


@pytest.mark.parametrize("photons_per_baryon", [0.3, 1.2])
def test_a_uniform_universe_is_ionised_by_exactly_its_photon_budget(photons_per_baryon):
    coeval = ExcursionSet(BOX, PLANES, np.full(BOX.cells, 7.0), 7.0, 5, "cpu")
    efficiency = FIDUCIAL.efficiency()
    efficiency *= photons_per_baryon / (halos.mass_fractions(np.array([7.0])) @ efficiency)
    neutral = coeval.neutral_fraction(torch.zeros(BOX.shape), efficiency)
    assert neutral.numpy() == pytest.approx(max(0, 1 - photons_per_baryon), abs=1e-4)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.builds(Sources, *map(st.floats, PRIOR_LOW, PRIOR_HIGH)))
def test_brighter_galaxies_never_leave_a_cell_more_neutral(evolving, sources):
    _, excursion_set = evolving
    faint, bright = (excursion_set.neutral_fraction(DENSITY, gain * sources.efficiency()) for gain in (1, 2))
    assert ((bright >= 0) & (bright <= faint) & (faint <= 1)).all()


def test_efficiency_follows_park_et_al_with_both_fractions_capped():
    sources = Sources(-1, 0.5, -1, -1, 8, 0.5)
    expected = [5000 * 0.01 * 1 * np.exp(-1), 5000 * 0.1 * 0.1 * np.exp(-0.01), 5000 * 1 * 1e-5]
    assert sources.efficiency(np.array([1e8, 1e10, 1e14])) == pytest.approx(expected, rel=1e-4)
