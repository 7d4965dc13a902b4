from pathlib import Path

import numpy as np
import pytest

import hpcml
from hpcml.reionization.noise import FLOOR_100H
from hpcml.reionization.simulator.simulation import ReionizationOptions, ReionizationSimulation
from hpcml.stores.store import Store

BANDS = ("151.0_165.9", "166.0_180.9", "181.0_195.9")
NUMBERS = (21, 2, 10, 1)
POWER = np.random.default_rng(0).uniform(0, 0.01, (4, 3, 10, 10))
X_HI = np.array([0.9, 0.6, 0.3]) - np.arange(4)[:, None] / 100
LABELS = "id,a,b,c\n" + "".join(f"{n},{a},{b},{c}\n" for n, (a, b, c) in zip(NUMBERS, X_HI, strict=True))


def write(pattern="Pk_21cm_{number:04d}_{band}.txt", power=POWER):
    for number, spectra in zip(NUMBERS, power, strict=True):
        for band, spectrum in zip(BANDS, spectra, strict=True):
            path = Path("spectra", pattern.format(number=number, band=band))
            path.parent.mkdir(exist_ok=True, parents=True)
            np.savetxt(path, spectrum)


def imported(labels=LABELS, **keys):
    Path("labels.csv").write_text(labels)
    return Store(hpcml.import_files("spectra", {"labels": "labels.csv", **keys}, out="out.zarr"))


@pytest.mark.parametrize(
    ("pattern", "power", "keys"),
    [
        ("Pk_21cm_{number:04d}_{band}.txt", POWER, {}),
        ("sim{number}/Pk_{band}.txt", POWER.swapaxes(2, 3) * 1e6, {"unit": "mK2", "transposed": True}),
    ],
)
def test_spectra_meet_their_labels_by_name(pattern, power, keys):
    write(pattern, power)
    Path("spectra/bins_kpar.txt").write_text("0.05\n")
    store = imported(**keys)
    np.testing.assert_allclose(store.read("power", np.arange(4)), POWER, rtol=1e-6)
    np.testing.assert_allclose(store.read("neutral_fraction", np.arange(4)), X_HI, rtol=1e-6)
    simulated = ReionizationSimulation(ReionizationOptions())
    assert store.schema.arrays["power"] == simulated.arrays["power"]
    assert store.schema.attributes.items() <= simulated.attributes.items()


def test_columns_that_name_bands_are_put_in_order():
    write()
    rows = "".join(f"{n},7,{c},{b},{a}\n" for n, (a, b, c) in zip(NUMBERS, X_HI, strict=True))
    store = imported("id,zeta,xHI_z6.54,xHI_z7.19,xHI_z7.96\n" + rows)
    np.testing.assert_allclose(store.read("neutral_fraction", np.arange(4)), X_HI, rtol=1e-6)


def test_what_does_not_match_is_named():
    def refused(message, *labels, **keys):
        with pytest.raises(hpcml.InputError, match=message):
            imported(*labels, **keys)

    write()
    refused(r"line 6, column 1 \(id\): '7' is in no spectrum", LABELS + "7,1,1,1\n")
    refused("same spectra as line 3", LABELS + "2,1,1,1\n")
    refused("0001_151.0_165.9.txt has no row", LABELS.rsplit("\n", 2)[0] + "\n")
    refused("between 0 and 1", LABELS.replace("0.9,", "90,"))
    refused("rises with frequency", neutral_fraction=["c", "b", "a"])
    write(power=POWER * 1e6)
    refused("unit=mK2")
    Path("spectra/Pk_21cm_0002_166.0_180.9.txt").unlink()
    refused("no file for 166-180.9 MHz")
    write("err_Pk_21cm_{number:04d}_{band}.txt")
    write()
    refused("pattern=")
    assert imported(pattern="Pk_*").schema.rows == 4


@pytest.mark.parametrize(
    ("added", "cause"), [(FLOOR_100H[:, None], "holds a noise floor"), (-1, "negative cells")]
)
def test_spectra_with_noise_in_them_are_refused(added, cause):
    write(power=POWER + added)
    with pytest.raises(hpcml.InputError, match=cause):
        imported()
