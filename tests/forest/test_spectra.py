import numpy as np
import pytest

from hpcml.errors import InputError
from hpcml.forest.forward import optical_depth
from hpcml.forest.spectra import check_flux, read_flux


@pytest.fixture(scope="module")
def flux(mocks):
    tau = optical_depth(mocks["tau_real"][:3], mocks["velocity"][:3], mocks["temperature"][:3], 10.45)
    return (-tau).exp().numpy()


@pytest.mark.parametrize(("name", "save"), [("flux.npy", np.save), ("flux.txt", np.savetxt)])
def test_sightlines_are_read_from_rows_or_columns(tmp_path, flux, name, save):
    for stored, expected in [(flux, flux), (flux.T, flux), (flux[0], flux[:1])]:
        save(tmp_path / name, stored)
        np.testing.assert_array_equal(read_flux(tmp_path / name, 4096, 0.68), expected)


def test_noisy_flux_is_accepted(flux):
    check_flux(flux + np.random.default_rng(0).normal(0, 1 / 5, flux.shape), 4096, 0.68)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda flux: flux[:, :4000], "wrong length: .* 4096 pixels, not 4000"),
        (lambda flux: flux[0, :4000, None], "wrong length: .* 4096 pixels, not 4000"),
        (lambda flux: flux[None], r"shape \(sightlines, 4096\)"),
        (lambda flux: flux * 1e-17, "not continuum-normalised"),
        (lambda flux: flux * 100, "not continuum-normalised"),
        (lambda flux: flux / flux.mean() - 1, "not continuum-normalised"),
        (lambda flux: -np.log(flux + 1e-30), "not continuum-normalised"),
        (lambda flux: 1 - flux, "mean flux of 0.3., but the model was trained at 0.68"),
        (lambda flux: np.c_[np.linspace(4000, 4600, 4096), flux[0]], "sightline 0 .* wavelength"),
        (lambda flux: np.c_[flux[0], np.ones(4096)], "sightline 1 .* continuum column"),
    ],
)
def test_gross_mistakes_are_refused_with_the_files_name(tmp_path, flux, mistake, message):
    np.save(tmp_path / "quasar.npy", mistake(flux))
    with pytest.raises(InputError, match=f"quasar.npy: .*{message}"):
        read_flux(tmp_path / "quasar.npy", 4096, 0.68)


def test_gaps_are_refused(flux):
    with pytest.raises(InputError, match="not finite"):
        check_flux(np.where(np.arange(4096) == 7, np.nan, flux), 4096, 0.68)
