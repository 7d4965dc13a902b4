import gzip

import numpy as np
import pytest
from astropy.table import Table

from hpcml.errors import InputError
from hpcml.forest.general import files
from hpcml.forest.general.quasar import forest_of
from hpcml.forest.general.spectra import Conditions


def read(path, **keys):
    (spectra,) = files.read(path, Conditions.parse(keys))
    return spectra


def bare(path, w, f, e, c):
    np.savetxt(path, np.c_[w, f, e, c])


def named(path, w, f, e, c):
    header = "Continuum,Wavelength (nm),sky,Flux,ivar"
    np.savetxt(path, np.c_[c, w / 10, 0 * f, f, e**-2][::-1], delimiter=",", header=header, comments="")


def fits_rows(path, w, f, e, c):
    Table({"LOGLAM": np.log10(w), "FLUX": f / c, "ERR": e / c}).write(path)


def fits_arrays(path, w, f, e, c):
    Table({"WAVE": [w / 10], "FLUX": [f], "ERR": [e], "CONTINUUM": [c]}, units={"WAVE": "nm"}).write(path)


@pytest.mark.parametrize(
    ("name", "save"),
    [("a.txt.gz", bare), ("a.csv", named), ("a.fits.gz", fits_rows), ("a.fits", fits_arrays)],
)
def test_each_way_to_save_a_spectrum_gives_the_same_forest(tmp_path, quasar, name, save):
    quasar.flux[2000] = np.nan
    save(tmp_path / name, *quasar)
    found, expected = read(tmp_path / name, z_qso=3.3), forest_of(quasar, Conditions(z_qso=3.3))
    for field in ("flux", "noise", "good", "redshifts"):
        np.testing.assert_allclose(getattr(found, field), getattr(expected, field), atol=1e-5)


def test_columns_that_cannot_be_told_apart_must_be_named(tmp_path, quasar):
    np.savetxt(path := tmp_path / "a.txt", np.c_[np.arange(6000) + 0.5, *quasar])
    with pytest.raises(InputError, match=r"a\.txt: .*columns="):
        read(path, z_qso=3.3)
    assert read(path, z_qso=3.3, columns="skip,wavelength,flux,error,continuum").good.all()


def test_a_column_with_no_values_is_named(tmp_path):
    (path := tmp_path / "a.csv").write_text("wave,flux,continuum,error\n4000,1,2,\n4001,1,2,\n")
    with pytest.raises(InputError, match=r"column 4 \(error\): the whole column has no values"):
        read(path, z_qso=2.5)


def test_a_mistake_in_a_zipped_file_is_placed_in_that_file(tmp_path):
    (path := tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"4000 1\n4001 1\n4002 oops\n4003 1\n"))
    with pytest.raises(InputError, match=r"a\.txt\.gz, line 3, column 2"):
        read(path, z_qso=2.5)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="cut short"):
        read(path, z_qso=2.5)


def test_plain_flux_is_read_from_rows_or_columns(tmp_path, flux):
    np.save(tmp_path / "a.npy", flux)
    np.savetxt(tmp_path / "a.txt", flux.T)
    for name in ("a.npy", "a.txt"):
        np.testing.assert_allclose(read(tmp_path / name, pixel_kms=10.45, redshift=3).flux, flux)
