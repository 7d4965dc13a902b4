import numpy as np
import pytest

from hpcml.errors import InputError
from hpcml.forest.general.quasar import Spectrum, forest_of
from hpcml.forest.general.spectra import Conditions

AT_3_3 = Conditions(z_qso=3.3)


def test_the_forest_is_cut_out_and_normalised(predict, quasar):
    prediction = predict(quasar, z_qso=3.3)
    table, forest = prediction.table(), prediction.spectra
    rest_a = (1 + table["redshift"][[0, -1]]) * 1215.67 / 4.3
    np.testing.assert_allclose(rest_a, [1050, 1180], atol=0.05)
    inside = (quasar.wavelength_a >= 1050 * 4.3) & (quasar.wavelength_a <= 1180 * 4.3)
    np.testing.assert_allclose(forest.flux[0], (quasar.flux / quasar.continuum)[inside], atol=1e-4)
    assert forest.contaminated and forest.good.all() and forest.pixel_kms == pytest.approx(7)
    assert np.isfinite(table["temperature_k"]).all()
    assert prediction.figure().axes[1].get_xlabel() == "Redshift"


def test_bad_pixels_spikes_and_missing_rows_are_masked(quasar):
    quasar.error[1000:1010], quasar.flux[2000], quasar.flux[2500] = 0, np.nan, 1e5
    forest = forest_of(Spectrum(*(np.delete(column, slice(3000, 3100)) for column in quasar)), AT_3_3)
    assert (~forest.good).sum() == 112
    assert np.abs(forest.flux - 0.5).max() < 0.65


def test_a_damped_absorber_is_masked_with_its_wings(quasar):
    wing = np.exp(-2 * (50 / (np.arange(6000) - 3000.5)) ** 2)
    forest = forest_of(quasar._replace(flux=quasar.flux * wing), AT_3_3)
    spoilt = np.interp(1215.67 * (1 + forest.redshifts), quasar.wavelength_a, wing) < 0.94
    assert not forest.good[0, spoilt].any() and forest.good.mean() > 0.75
    assert "damped" in forest.notes[0]


@pytest.mark.parametrize(
    ("change", "keys", "cause"),
    [
        (lambda one: one._replace(continuum=None), {}, "no continuum"),
        (lambda one: Spectrum(*(column[::10] for column in one)), {}, "too coarse"),
        (lambda one: one._replace(error=20 * one.error), {}, "too noisy"),
        (lambda one: one._replace(wavelength_a=one.wavelength_a / 10), {}, "wavelengths run from 447"),
        (lambda one: one._replace(wavelength_a=one.wavelength_a / 2), {"z_qso": 1.15}, "out of range"),
        (lambda one: one._replace(flux=one.continuum), {}, "check z_qso"),
        (lambda one: Spectrum(*(np.r_[c[:3000], c[2900:]] for c in one)), {}, "turn back"),
        (lambda one: one, {"z_qso": None}, "z_qso="),
        (lambda one: one, {"snr": 10}, "snr does not apply"),
    ],
)
def test_a_spectrum_outside_the_training_is_refused_with_its_cause(quasar, change, keys, cause):
    with pytest.raises(InputError, match=cause):
        forest_of(change(quasar), Conditions(**{"z_qso": 3.3} | keys))
