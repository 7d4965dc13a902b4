from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import convolve

from hpcml.reionization import bands
from hpcml.reionization.simulator import halos
from hpcml.reionization.simulator.density import Box
from hpcml.reionization.simulator.fronts import BUDGETS, conserve_photons, fading_filter, neutral_snapshots
from hpcml.reionization.simulator.matter import Matter
from hpcml.reionization.simulator.priors import History, Physics, Pipeline
from hpcml.reionization.simulator.sources import Sources
from hpcml.reionization.simulator.varied import Band, simulate_field

SMALL, COARSE = Box(64, 16), Box(256, 32)
PLAIN = Physics(
    sources=Sources(-1.3, 0.5, -1.0, -0.5, 8.7, 0.5),
    min_halo_msun=0,
    quenched_msun=np.inf,
    clustering=1,
    discrete=False,
    luminosity_scatter=0,
    sigma_8_ratio=1,
    assignment_cells=0,
    fixed_amplitudes=True,
    scheme="sources",
    filter="top-hat",
    reach_mpc=15,
    recombination_index=1,
    sink_scatter=0,
    partial=1,
    front_width=0.01,
    inside_out=0,
    residual=0,
    velocity_ratio=0,
    evolved_infall=False,
    gradient_step_cells=0,
    max_gradient=0.5,
)
PIPELINE = Pipeline("hann", depth_ratio=1, views=4, bands_aligned=False, blur_cells2=(0, 0), gains=(1, 1, 1))
seeds = st.integers(0, 2**32).map(np.random.default_rng)


def matter_of(box, **changes):
    return Matter(box, replace(PLAIN, **changes), np.random.default_rng(0))


@settings(max_examples=12, deadline=None, derandomize=True)
@given(seeds)
def test_more_photons_never_leave_a_cell_more_neutral(rng):
    snapshots = neutral_snapshots(Matter(SMALL, Physics.draw(rng), rng), 7.0, rng)
    assert (snapshots[0] == 1).all()
    assert (np.diff(snapshots, axis=0) <= 0).all()
    assert snapshots.min() == 0


@settings(max_examples=50, deadline=None, derandomize=True)
@given(seeds, st.floats(0.1, 1.2))
def test_a_history_only_falls_and_passes_through_its_middle(rng, halo_rate):
    history = History.draw(rng, halo_rate, "conserving")
    neutral = history.neutral_fraction(np.linspace(-1.5, 1.5, 31))
    assert neutral[15] == pytest.approx(history.middle)
    assert (np.diff(neutral, prepend=1, append=0) <= 0).all()


def test_a_lone_source_ionises_a_sphere_with_one_atom_for_each_photon():
    photons = np.zeros(SMALL.shape, np.float32)
    photons[8, 8, 8] = 100
    level = BUDGETS.searchsorted(1)
    ionised = 1 - conserve_photons(photons, np.ones_like(photons), survival=1)[level]
    # Some photons are still on their way.
    assert 0.85 < ionised.sum() / (100 * BUDGETS[level]) <= 1
    distance = np.linalg.norm(np.indices(SMALL.shape) - 8, axis=0) / np.cbrt(ionised.sum() * 3 / (4 * np.pi))
    assert (ionised[distance < 0.75] == 1).all()
    assert (ionised[distance > 1.25] == 0).all()


def test_with_no_absorption_the_fading_filter_is_the_top_hat():
    x = 10 * SMALL.wavenumbers_per_mpc().clip(1e-3)
    assert fading_filter(SMALL, 10, np.inf) == pytest.approx(3 * (np.sin(x) - x * np.cos(x)) / x**3, abs=1e-3)


def test_shot_noise_rises_with_halo_mass_and_scatter():
    def variance(**changes):
        smooth, counted = (
            matter_of(COARSE, discrete=discrete, **changes).photons(7.0, np.random.default_rng(1))
            for discrete in (False, True)
        )
        return np.var(counted - smooth)

    plain, heavy = variance(), variance(min_halo_msun=1e10)
    assert heavy > 5 * plain > 0
    assert variance(min_halo_msun=1e10, luminosity_scatter=0.8) / heavy == pytest.approx(
        np.exp(0.64), rel=0.2
    )


def test_assignment_spreads_a_cells_contents_by_the_stated_distance_and_keeps_them():
    sharp, spread = (matter_of(COARSE, discrete=True, assignment_cells=cells) for cells in (0, 0.5))
    # Cloud-in-cell gives an eighth to each neighbour along an axis.
    kernel = np.einsum("i,j,k", *[[1 / 8, 3 / 4, 1 / 8]] * 3)
    for field in (
        lambda matter: matter.gas(7.0),
        lambda matter: matter.photons(7.0, np.random.default_rng(1)),
    ):
        np.testing.assert_allclose(field(spread), convolve(field(sharp), kernel, mode="wrap"), rtol=1e-4)


def test_histories_bend_as_the_mass_in_halos_does():
    rng = np.random.default_rng(0)
    abundance = halos.mass_fractions(bands.redshift(bands.CENTRES_MHZ))
    first, middle, last = np.log([abundance @ Physics.draw(rng).efficiency() for _ in range(200)]).T
    halo_bends = (first + last - 2 * middle) / ((last - first) / 2)
    bends = [History.draw(rng, 0.5, "density").bend for _ in range(200)]
    assert np.median(bends) == pytest.approx(np.median(halo_bends), abs=0.03)
    assert np.mean(abs(halo_bends - np.median(bends)) < 0.07) > 0.85


def test_neutral_gas_has_kaisers_boost_along_the_line_of_sight():
    neutral = History(middle=1, rate=0, bend=0, tail=1)
    real, distorted = (
        Band(matter_of(COARSE, velocity_ratio=ratio), 1, np.random.default_rng(0)).observe(
            neutral, PIPELINE, 0, 0
        )[0]
        for ratio in (0, 1)
    )
    assert (distorted / real)[5, 0] == pytest.approx(4, rel=0.15)
    assert (distorted / real)[0, 5] == pytest.approx(1, rel=0.2)


def test_infall_from_the_evolved_density_is_weaker_in_voids_and_stronger_in_peaks():
    def slope(evolved, chosen):
        matter = matter_of(COARSE, velocity_ratio=1, evolved_infall=evolved)
        gas = matter.gas(7.0)
        infall = 1 - gas / matter.gas_in_redshift_space(7.0, axis=0)
        return np.polyfit(np.log(gas[chosen(gas, 1)]), infall[chosen(gas, 1)], 1)[0]

    assert slope(True, np.less) < 0.9 * slope(False, np.less)
    assert slope(True, np.greater) > 1.1 * slope(False, np.greater)


def test_a_step_of_one_cell_gives_the_central_difference_of_the_velocity():
    def infall(step):
        matter = matter_of(COARSE, velocity_ratio=1, max_gradient=np.inf, gradient_step_cells=step)
        return 1 - matter.gas(7.0) / matter.gas_in_redshift_space(7.0, axis=0)

    radians = 2 * np.pi * np.fft.rfftfreq(COARSE.cells)[:, None, None]
    velocity = np.fft.irfft(np.fft.rfft(infall(0), axis=0) / (1j * radians.clip(1e-3)), axis=0)
    assert infall(1)[1:-1] == pytest.approx(np.gradient(velocity, axis=0)[1:-1], abs=1e-4)


@pytest.mark.parametrize("scheme", ["density", "sources", "conserving"])
def test_the_label_is_the_neutral_fraction_of_the_gas_that_is_seen(scheme):
    band = Band(matter_of(COARSE, scheme=scheme, residual=0.02), 1, np.random.default_rng(0))
    band.brightness_k = [np.ones(COARSE.shape, np.float32)] * 2
    wanted = np.full(COARSE.cells, 0.4)
    assert band.light_cone(wanted, np.arange(COARSE.cells), axis=1).mean() == pytest.approx(0.4, abs=0.01)


def test_the_escape_fraction_follows_the_history():
    rows = simulate_field(COARSE, PLAIN, 8, np.random.default_rng(0))
    escape = rows["parameters"][rows["neutral_fraction"][:, 1].argsort(), 2]
    assert (np.diff(escape) < 0).all()
    assert np.delete(rows["parameters"] - PLAIN.sources, 2, axis=1) == pytest.approx(0, abs=1e-6)
