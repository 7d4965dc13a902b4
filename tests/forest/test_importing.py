from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from astropy.io import fits
from astropy.table import Table

import hpcml
from hpcml.forest.forward import optical_depth
from hpcml.stores.store import Store
from tests.forest.snapshot import write_sightlines

HEADER = {"lit_h": 0.7, "Ob0": 0.05, "Om0": 0.3, "Ode0": 0.7, "z": 3.0, "Ng": 100, "Lbox": 5.0}
HUBBLE_KMS_MPC = 70 * np.sqrt(0.3 * 64 + 0.7)
HYDROGEN_CM3 = 0.76 * 0.05 * 0.7**2 * 1.87834e-29 / 1.67353e-24 * 64
PIXEL_CM = 5 / 100 / 0.7 / 4 * 3.08568e24
RNG = np.random.default_rng(0)
DENSITY = RNG.lognormal(0, 0.5, (6, 100))
GAS = {
    "ODEN": DENSITY,
    "VEL_Z": RNG.normal(0, 20, DENSITY.shape),
    "T": 1e4 * DENSITY**0.5,
    "X_HI": 3e-6 * DENSITY,
}
N_HI = HYDROGEN_CM3 * GAS["ODEN"] * GAS["X_HI"]
SIGHTLINES = {"format": "sightlines", "redshift": 3, "box_mpc_h": 5, "omega_matter": 0.3, "hubble": 0.7}


def nyx(name, header=HEADER, **changes):
    gas = {key: value for key, value in (GAS | changes).items() if value is not None}
    tables = [fits.table_to_hdu(Table(one)) for one in ([header], gas)]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(name, overwrite=True)
    return name


def fake_spectra(name, box=5000):
    axis, velocity = np.arange(6) % 3 + 1, RNG.normal(size=(6, 100, 3))
    velocity[np.arange(6), :, axis - 1] = GAS["VEL_Z"] * np.sqrt(1 / 4)
    with h5py.File(name, "w") as file:
        cosmology = {"hubble": 0.7, "omegam": 0.3, "omegab": 0.05, "omegal": 0.7}
        file.create_group("Header").attrs.update(redshift=3, box=box, **cosmology)
        file.update({"spectra/axis": axis, "spectra/cofm": np.zeros((6, 3)), "velocity/H/1": velocity})
        file.update({"colden/H/1": N_HI * PIXEL_CM, "temperature/H/1": GAS["T"]})
        file["density_weight_density/H/1"] = HYDROGEN_CM3 * DENSITY
    return name


def imported(files, keys=None):
    store = Store(hpcml.import_files(files, keys, out="out.zarr", force=True))
    arrays = {name: store.read(name, np.arange(store.schema.rows)) for name in store.schema.arrays}
    return arrays, store.schema.attributes


def tau_of(arrays, attributes):
    gas = (torch.from_numpy(arrays[name]) for name in ("tau_real", "velocity", "temperature"))
    return optical_depth(*gas, attributes["pixel_kms"]).numpy()


def test_the_same_gas_gives_the_same_store_in_every_format_and_unit():
    np.savez("a.npz", logT=np.log10(GAS["T"]), v=GAS["VEL_Z"] * 1e5, n=N_HI * 1e6)
    named = {"temperature": "logT", "temperature.unit": "dex(K)", "velocity": "v", "velocity.unit": "cm/s"}
    rho = DENSITY * HYDROGEN_CM3 * 1.67353e-24 / 0.76
    np.savez(
        "b.npz", temperature=GAS["T"].T, velocity=GAS["VEL_Z"], density=rho, neutral_fraction=GAS["X_HI"]
    )
    physical = {
        "temperature.axes": [1, 0],
        "velocity.unit": "km/s",
        "density.unit": "g/cm3",
        "omega_baryon": 0.05,
    }
    tau_real = 0.02654 * 0.4164 * 1215.67e-8 * N_HI / (HUBBLE_KMS_MPC * 1e5 / 3.08568e24)
    expected = {"tau_real": tau_real, "velocity": GAS["VEL_Z"], "temperature": GAS["T"], "density": DENSITY}
    for file, keys in [
        (nyx("a.fits"), {}),
        (nyx("a.fits.gz"), {}),
        (fake_spectra("a.hdf5"), {}),
        ("a.npz", SIGHTLINES | named | {"n_hi": "n", "n_hi.unit": "m^-3"}),
        ("b.npz", SIGHTLINES | physical),
    ]:
        arrays, attributes = imported(file, keys)
        assert set(expected) - set(arrays) == ({"density"} if file == "a.npz" else set())
        for name, values in arrays.items():
            np.testing.assert_allclose(values, expected[name], rtol=1e-3, err_msg=f"{file} {name}")
        assert attributes["pixel_kms"] == pytest.approx(HUBBLE_KMS_MPC / 4 * 0.05 / 0.7)
        assert attributes["mean_flux"] == pytest.approx(np.exp(-tau_of(arrays, attributes)).mean(), abs=1e-3)
        assert (attributes["redshift"], attributes["box_mpc_h"]) == (3, 5)
        assert file == "a.npz" or attributes["t0_k"] == pytest.approx(1e4, rel=0.02)


@pytest.mark.parametrize(("keys", "mean_flux"), [({}, 0.683), ({"mean_flux": 0.4}, 0.4)])
def test_files_with_and_without_neutral_hydrogen_each_get_the_mean_flux(keys, mean_flux):
    flux = np.exp(-tau_of(*imported([nyx("a.fits"), nyx("b.fits", X_HI=None)], keys)))
    np.testing.assert_allclose(flux.reshape(2, -1).mean(1), mean_flux, atol=2e-3)


def test_bad_sightlines_are_named():
    cold = GAS["T"].copy()
    cold[4, 17] = -5
    Path("cut.fits").write_bytes(Path(nyx("a.fits")).read_bytes()[:-8000])
    np.savez("a.npz", temperature=GAS["T"], velocity=GAS["VEL_Z"] * 1e5, density=DENSITY, delta=DENSITY - 1)
    in_cm = SIGHTLINES | {"velocity.unit": "cm/s"}
    for files, keys, message in [
        (
            nyx("cold.fits", T=cold),
            {},
            r"cold.fits, T: the value at \[4, 17\] is -5.0, and a temperature cannot",
        ),
        ("cut.fits", {}, "cut.fits: is cut short in row 3"),
        (nyx("log.fits", T=np.log10(GAS["T"])), {}, "no temperature in K"),
        (nyx("still.fits", VEL_Z=None), {}, "HDU 2 lacks VEL_Z"),
        (["a.fits", nyx("z2.fits", HEADER | {"z": 2.0})], {}, "z2.fits: has redshift = 2, but a.fits has 3"),
        (["a.fits", fake_spectra("a.hdf5")], {}, "import them apart"),
        (fake_spectra("mpc.hdf5", box=20), {}, "box in its Header is 20, too small for kpc/h"),
        ("a.npz", SIGHTLINES, "velocity.unit=km/s"),
        ("a.npz", SIGHTLINES | {"velocity.unit": "km/s"}, "too fast"),
        ("a.npz", in_cm | {"density": "delta"}, r"1 \+ δ"),
        ("a.npz", in_cm | {"pixel_kms": 3}, "give two of"),
    ]:
        with pytest.raises(hpcml.InputError, match=message):
            imported(files, keys)
        assert not list(Path().glob("*out.zarr*"))


def test_real_nyx_skewers_give_their_own_optical_depth(reference_data):
    with_tau, without = (reference_data / f"forest/nyx_z4.5_{name}.fits" for name in ("ovt_tau", "ovt"))
    tau, own = tau_of(*imported(with_tau)), fits.getdata(with_tau, 2)["TAU"]
    thin = fits.getdata(with_tau, 2)["ODEN"].max(1) < 1000
    assert thin.sum() == 8 and np.median(abs(tau / own - 1), axis=1)[thin].max() < 1e-3
    difference = np.exp(-0.01544 * tau) - np.exp(-0.01544 * own)
    assert np.sqrt((difference**2).mean(1))[thin].max() < 1e-3
    assert imported(without)[1]["pixel_kms"] == pytest.approx(3.158, abs=1e-3)
    assert len(imported([with_tau, without])[0]["density"]) == 20


@pytest.mark.parametrize(
    ("dispersion_kms", "in_tau", "in_flux"),
    [(0, 0.0045, 0.003), (15, 0.1, 0.048)],
    ids=["smooth", "crossing"],
)
def test_real_fake_spectra_files_give_their_own_optical_depth(tmp_path, dispersion_kms, in_tau, in_flux):
    pytest.importorskip("fake_spectra")
    path = write_sightlines(tmp_path, dispersion_kms)
    arrays, attributes = imported(path)
    with h5py.File(path) as file:
        tau, own = tau_of(arrays, attributes), file["tau/H/1/1215"][:]
    assert tau.sum() == pytest.approx(own.sum(), rel=5e-4)
    assert np.median(abs(tau / own - 1)) < in_tau
    assert np.sqrt(np.mean((np.exp(-tau) - np.exp(-own)) ** 2)) < in_flux
    assert attributes["t0_k"] == pytest.approx(1e4, rel=0.02)
