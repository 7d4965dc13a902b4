"""The built-in simulator beside 21cmFAST. These need the extra `21cmfast`; `-s` prints the figures."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.interpolate import make_interp_spline

from hpcml.reionization import bands
from hpcml.reionization.simulator import cosmology, halos
from hpcml.reionization.simulator.density import Box
from hpcml.reionization.simulator.fronts import neutral_snapshots
from hpcml.reionization.simulator.ionisation import ExcursionSet
from hpcml.reionization.simulator.light_cone import neutral_brightness_k
from hpcml.reionization.simulator.matter import Matter
from hpcml.reionization.simulator.simulation import ReionizationOptions, ReionizationSimulation
from hpcml.reionization.simulator.sources import Sources, draw_sources
from hpcml.reionization.simulator.spectrum import PowerSpectrum
from tests.reionization.simulator.test_varied import PLAIN

py21cmfast = pytest.importorskip("py21cmfast")
cfuncs = pytest.importorskip("py21cmfast.wrapper.cfuncs")
cmfast = pytest.importorskip("hpcml.reionization.simulator.cmfast")

BOX = Box(256, 64)
FIDUCIAL = Sources(-1.3, 0.5, -1.0, -0.5, 8.7, 0.5)
GALAXIES = [FIDUCIAL, *(draw_sources(np.random.default_rng([0, row])) for row in range(5))]
REDSHIFTS = bands.redshift(bands.CENTRES_MHZ)


def inputs(sources=FIDUCIAL):
    with cmfast.expected_warnings_hidden():
        return cmfast.inputs(BOX, 15, sources, seed=1).clone(node_redshifts=())


def test_linear_power_and_growth_match():
    k_per_mpc = np.geomspace(0.01, 100, 20)
    theirs = cfuncs.get_matter_power_values(inputs=inputs(), k_values=k_per_mpc)
    print(f"\npower within {np.abs(cosmology.linear_power_mpc3(k_per_mpc) / theirs - 1).max():.2%}")
    assert cosmology.linear_power_mpc3(k_per_mpc) == pytest.approx(theirs, rel=0.01)
    growth = [cfuncs.get_growth_factor(inputs=inputs(), redshift=z) for z in REDSHIFTS]
    assert cosmology.growth(REDSHIFTS) == pytest.approx(growth, rel=0.005)


def test_halo_abundances_match():
    galaxies = (halos.MASSES_MSUN > 1e8) & (halos.MASSES_MSUN < 1e12)
    masses = halos.MASSES_MSUN[galaxies]
    per_log_mass = masses * cfuncs.return_uhmf_value(inputs=inputs(), redshift=7.0, mass_values=masses)
    theirs = per_log_mass * np.log(masses[1] / masses[0])
    ours = halos.mass_fractions(np.array([7.0]))[0, galaxies]
    print(f"\nhalos within {np.abs(ours / theirs - 1).max():.2%}")
    assert ours == pytest.approx(theirs, rel=0.05)


@pytest.fixture(scope="module")
def boxes():
    """Both codes on 21cmFAST's density, by redshift and galaxies."""
    initial = py21cmfast.compute_initial_conditions(inputs=inputs())
    result = []
    for redshift in REDSHIFTS:
        matter = py21cmfast.perturb_field(redshift=redshift, initial_conditions=initial)
        density = torch.tensor(matter.get("density"))
        coeval = ExcursionSet(BOX, np.arange(BOX.cells), np.full(BOX.cells, redshift), redshift, 15, "cpu")
        for sources in GALAXIES:
            ionised = py21cmfast.compute_ionization_field(
                inputs=inputs(sources), initial_conditions=initial, perturbed_field=matter
            )
            brightness = py21cmfast.brightness_temperature(ionized_box=ionised, perturbed_field=matter)
            neutral = coeval.neutral_fraction(density, sources.efficiency())
            result.append(
                SimpleNamespace(
                    density=density,
                    neutral=neutral,
                    brightness_k=neutral * (1 + density) * float(neutral_brightness_k(redshift)),
                    their_neutral=torch.tensor(ionised.get("neutral_fraction")),
                    their_brightness_k=torch.tensor(brightness.get("brightness_temp")) / 1000,
                )
            )
    return result


def power_misses(pairs):
    """|our power / theirs - 1| by (box, bin)."""
    estimate = PowerSpectrum(BOX.cells, BOX.cells, BOX.cell_mpc, "none")
    return np.abs([(estimate(ours) / estimate(theirs) - 1).ravel().numpy() for ours, theirs in pairs])


def test_the_same_density_gives_the_same_neutral_fraction(boxes):
    misses = np.abs([float(box.neutral.mean() - box.their_neutral.mean()) for box in boxes])
    print(f"\nx_HI within {misses.max():.4f}")
    assert misses.max() < 0.02


def test_the_same_density_gives_the_same_power_in_nine_bins_of_ten(boxes):
    misses = power_misses((box.brightness_k, box.their_brightness_k) for box in boxes)
    print(f"\n{np.mean(misses < 0.15):.1%} of bins within 15%; nine in ten within, by box:")
    print(np.quantile(misses, 0.9, axis=1).round(3))
    assert np.mean(misses < 0.15) >= 0.9


def test_every_box_has_the_same_power_but_for_the_densest_cells(boxes):
    # 21cmFAST takes a cell near collapse as one huge halo, and leaves it neutral if such halos are dim.
    misses = power_misses(
        (torch.where(box.density > 1, box.their_brightness_k, box.brightness_k), box.their_brightness_k)
        for box in boxes
    )
    print(f"\nnine bins in ten within {np.quantile(misses, 0.9, axis=1).max():.1%} in every box")
    assert np.quantile(misses, 0.9, axis=1).max() < 0.15


def test_a_row_has_the_built_in_rows_galaxies_and_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    ours, theirs = (
        ReionizationSimulation(ReionizationOptions(simulator=name, seed=2)).generate(0, 1, "cpu")
        for name in ("builtin", "21cmfast")
    )
    np.testing.assert_array_equal(ours["parameters"], theirs["parameters"])
    # The density fields differ, and 21cmFAST's is the smoother.
    assert theirs["neutral_fraction"] == pytest.approx(ours["neutral_fraction"], abs=0.05)
    assert np.median(theirs["power"] / ours["power"]) == pytest.approx(1, abs=0.4)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("finer", "partial"), [(1, 1), (2, 0.85)])
def test_varied_fronts_give_the_power_of_21cmfast_from_its_halos(finer, partial):
    box, fine = Box(160, 40), Box(160, 40 * finer)
    with cmfast.expected_warnings_hidden():
        parameters = cmfast.halo_inputs(fine, FIDUCIAL, seed=1)
        (theirs,) = py21cmfast.run_coeval(
            inputs=parameters, out_redshifts=cmfast.NODE_REDSHIFTS[3], cache=None, write=False
        )

    def coarse(field):
        return field.reshape((box.cells, finer) * 3).mean((1, 3, 5))

    def power(field):
        modes = abs(np.fft.rfftn(field, norm="forward")) ** 2
        k = Box(box.side_mpc, len(field)).wavenumbers_per_mpc()
        return np.histogram(k, [0.02, 0.1, 0.2, 0.35], weights=modes)[0]

    physics = replace(PLAIN, filter="exponential", reach_mpc=37, partial=partial)
    matter, gas = Matter(box, physics, np.random.default_rng(0)), 1 + theirs.density
    matter.photons = lambda *_: coarse(theirs.n_ion / theirs.n_ion.mean())
    matter.sinks = lambda _: coarse(gas)
    snapshots = neutral_snapshots(matter, theirs.redshift, None)
    ours = make_interp_spline(-snapshots.mean((1, 2, 3))[:25], snapshots[:25], k=1)(
        -theirs.neutral_fraction.mean()
    )
    ratios = power(ours * coarse(gas)) / power(theirs.neutral_fraction * gas)
    print(f"\nx_HI = {ours.mean():.2f}; our power over theirs: {ratios.round(2)}")
    assert ratios == pytest.approx(1, abs=0.04)
    # Its halos are traced back from the last redshift, in longer steps than its sampler was calibrated for.
    expected = halos.mass_fractions(np.array([theirs.redshift]))[0] @ FIDUCIAL.efficiency()
    assert theirs.n_ion.mean() == pytest.approx(expected, rel=0.1)


def test_a_row_with_halos_has_the_same_galaxies_and_another_signal():
    smooth, counted = (
        ReionizationSimulation(
            ReionizationOptions(simulator="21cmfast", sources=sources, cells=32, seed=2)
        ).generate(0, 1, "cpu")
        for sources in ("park", "halos")
    )
    np.testing.assert_array_equal(smooth["parameters"], counted["parameters"])
    assert (np.diff(counted["neutral_fraction"]) < 0).all()
    assert counted["neutral_fraction"] == pytest.approx(smooth["neutral_fraction"], abs=0.2)
    assert (counted["power"] > 0).all()
    assert (counted["power"] != smooth["power"]).all()
