import csv
import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from astropy.io import fits

import hpcml
from hpcml.reionization.noise import FLOOR_100H
from hpcml.stores.store import Store
from tests.support import cli, small_store

ONE_DEVICE = hpcml.Profile(cpus_per_node=1)
BAND_FILES = ["z7.96.txt", "z7.19.txt", "z6.54.txt"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")

    def train(name):
        keys = small_store(name, folder, ONE_DEVICE) | {"epochs": 2, "batch_size": 16}
        run = hpcml.train(name, keys, seeds=2, run=folder / name, on=ONE_DEVICE).path
        return run, Store(keys["data"]).read("power", np.arange(32))

    return train


def save_bands(spectra):
    for name, spectrum in zip(BAND_FILES, spectra, strict=True):
        np.savetxt(name, spectrum)
    return sorted(BAND_FILES)


def test_spectra_in_any_order_give_what_the_python_call_gives(trained):
    run, power = trained("reionization/se-cnn")
    printed = json.loads(cli("predict", run, *save_bands(power[0]), "--out", "out.csv", "--json").stdout)
    expected = hpcml.load(run).predict(power[:1])
    np.testing.assert_allclose(
        [printed["mean"], printed["spread"]], [expected.mean, expected.spread], rtol=1e-4
    )
    assert printed["table"]["file"] == BAND_FILES
    assert len(Path("out.csv").read_text().splitlines()) == 4


def test_the_challenge_gets_its_cube_with_intervals_and_a_corner_plot(trained):
    run, power = trained("reionization/sdc3b")
    files = save_bands(power[0] + FLOOR_100H[:, None])
    table = hpcml.predict(run, files, {"noise": "ska-100h"}, out="cube.fits").table
    cube, centres = fits.getdata("cube.fits"), np.arange(0.005, 1, 0.01)
    assert cube.sum() == pytest.approx(1)
    means = [cube.sum(axis=tuple({0, 1, 2} - {band})) @ centres for band in range(3)]
    np.testing.assert_allclose(means, table["x_HI"], atol=0.005)
    assert (table["low_95"] < table["high_68"]).all()
    assert Path("cube.plot.png").exists()

    with pytest.raises(hpcml.InputError, match="holds one observation"):
        np.save("two.npy", power[:2] + FLOOR_100H[:, None])
        hpcml.predict(run, "two.npy", {"noise": "ska-100h"}, out=["two.csv", "two.fits"])
    assert sorted(path.name for path in Path().glob("*two*")) == ["two.npy"]


def test_an_input_of_several_blocks_is_the_same_in_every_format(trained):
    run, power = trained("supervised")
    np.save("many.npy", many := np.tile(power, (250, 1, 1, 1)))
    predicted = hpcml.predict(run, "many.npy", out=["out.csv", "out.h5", "out.zarr"])
    assert len(predicted.prediction.mean) < predicted.observations == 8000

    expected = hpcml.load(run).predict(many).mean
    with h5py.File("out.h5") as file, Path("out.csv").open() as text:
        rows = list(csv.DictReader(text))
        np.testing.assert_allclose(file["mean"], expected, atol=1e-5)
        np.testing.assert_array_equal(zarr.open_group("out.zarr")["mean"], file["mean"])
        np.testing.assert_array_equal(
            np.float32([row["neutral_fraction_2"] for row in rows]), file["mean"][:, 2]
        )
    assert [int(row["observation"]) for row in rows] == list(range(8000))
    assert len(hpcml.predict(run, "many.npy").table["observation"]) == 8000


def test_nothing_is_replaced_unasked_and_an_input_or_a_store_never(trained):
    run, power = trained("supervised")
    with h5py.File("in.h5", "w") as file:
        file["power"] = power
    hpcml.predict(run, "in.h5", out="out.zarr")
    zarr.create_group("mine.zarr")
    for out, force, cause in [
        ("out.zarr", False, "--force"),
        ("in.h5", True, "is an input"),
        ("mine.zarr", True, "did not write"),
        ("out.txt", True, "must end in"),
    ]:
        with pytest.raises(hpcml.InputError, match=cause):
            hpcml.predict(run, "in.h5", out=out, force=force)
    hpcml.predict(run, "in.h5", out="out.zarr", force=True)
    assert zarr.open_group("out.zarr")["mean"].shape == (32, 3)
