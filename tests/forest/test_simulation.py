import numpy as np
import pytest
import torch

from hpcml.forest.forward import optical_depth
from hpcml.forest.simulation import ForestOptions, ForestSimulation


def flux_of(fields, pixel_kms):
    gas = (torch.as_tensor(fields[name]) for name in ("tau_real", "velocity", "temperature"))
    return (-optical_depth(*gas, pixel_kms)).exp().numpy()


def power_law(fields):
    """T₀, γ and the scatter in ln T."""
    log_density, log_temperature = (np.log(np.ravel(fields[name])) for name in ("density", "temperature"))
    slope, intercept = np.polyfit(log_density.astype(float), log_temperature, 1)
    return np.exp(intercept), 1 + slope, np.std(log_temperature - slope * log_density)


def test_a_fresh_worker_makes_the_same_bytes_from_the_middle_of_the_store(simulation, mocks):
    shard = ForestSimulation(simulation.options).generate(256, 320, "cpu")
    for name, spec in simulation.arrays.items():
        assert (shard[name].shape, shard[name].dtype) == ((64, *spec.shape), spec.dtype)
        assert shard[name].tobytes() == mocks[name][256:320].numpy().tobytes()


def test_the_gas_has_the_cosmic_mean_density_and_the_papers_temperatures(mocks):
    assert all(field.isfinite().all() for field in mocks.values())
    assert mocks["density"].min() > 0
    assert float(mocks["density"].mean()) == pytest.approx(1, abs=0.03)
    assert power_law(mocks) == pytest.approx((11_600, 1.54, 0.1), rel=0.01)


def test_neighbours_are_correlated_and_separate_splits_are_not(simulation, mocks):
    flux = flux_of(mocks, simulation.pixel_kms).reshape(-1, simulation.layout.plane_rows, 4096)
    assert np.corrcoef(flux[:, 1:].ravel(), flux[:, :-1].ravel())[0, 1] > 0.2
    assert abs(np.corrcoef(flux[1:].ravel(), flux[:-1].ravel())[0, 1]) < 0.02


def test_the_keys_change_the_gas(mocks):
    keys = {"mean_flux": 0.5, "t0_k": 20_000, "gamma": 1.2, "scatter": 0.2, "pressure_smoothing": 2}
    simulation = ForestSimulation(ForestOptions(sightlines=128, seed=1, **keys))
    fields = simulation.generate(0, 128, "cpu")
    assert flux_of(fields, simulation.pixel_kms).mean() == pytest.approx(0.5, rel=0.02)
    assert power_law(fields) == pytest.approx((20_000, 1.2, 0.2), rel=0.02)

    ours, usual = np.log(fields["density"]), mocks["density"].log().numpy()
    assert np.diff(ours).std() < 0.7 * np.diff(usual).std()
    # Row 0 lies at the same place in both volumes, so only the seed can tell them apart.
    assert abs(np.corrcoef(ours[0], usual[0])[0, 1]) < 0.2


@pytest.mark.parametrize("redshift", [2, 2.5, 3])
def test_mean_flux_and_flux_power_are_as_observed(redshift, reference_data):
    simulation = ForestSimulation(ForestOptions(sightlines=2048, redshift=redshift))
    flux = flux_of(simulation.generate(0, 2048, "cpu"), simulation.pixel_kms)

    becker = np.loadtxt(reference_data / "forest" / "becker2013_meanflux.dat", skiprows=1)
    # The table starts at z = 2.15. A parabola through its lower half carries it down to 2.
    at_two = np.polyval(np.polyfit(becker[:14, 0], becker[:14, 5], 2), 2)
    observed_flux = np.interp(redshift, becker[:, 0], becker[:, 5], left=at_two)

    walther = np.loadtxt(reference_data / "forest" / "walther2018_p1d.dat").reshape(-1, 22, 4)
    _, bins, observed, _ = np.apply_along_axis(
        lambda y: np.interp(redshift, walther[:, 0, 0], y), 0, walther
    ).T
    k = 2 * np.pi * np.fft.rfftfreq(4096, simulation.pixel_kms)
    power = (np.abs(np.fft.rfft(flux / flux.mean() - 1)) ** 2).mean(0) * simulation.pixel_kms / 4096
    in_bin = np.abs(np.log10(k[1:] / bins[:, None])) < 0.05
    wanted = (bins > 0.003) & (bins < 0.1)
    ratio = (
        np.array([(k * power / np.pi)[1:][members].mean() for members in in_bin[wanted]]) / observed[wanted]
    )

    print(f"Mean flux {flux.mean():.3f}, observed {observed_flux:.3f}")
    print(f"Power over observed in {len(ratio)} bins: {ratio.min():.2f} to {ratio.max():.2f}")
    assert flux.mean() == pytest.approx(observed_flux, rel=0.02)
    assert np.abs(ratio - 1).max() < 0.25
