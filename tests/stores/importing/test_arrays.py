import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import hpcml
from hpcml.stores.importing import fields, npy, writing
from hpcml.stores.importing.contents import Contents
from hpcml.stores.store import Store
from tests.support import cli, files

X = np.random.default_rng(0).normal(size=(40, 3, 2))
Y = np.arange(40)


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(fields, "BLOCK_VALUES", 50)
    monkeypatch.setattr(writing, "SHARD_VALUES", 120)


def save(name, **arrays):
    path = Path(name)
    if path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    elif path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    else:
        group = zarr.open_group(path, mode="w", zarr_format=int(path.stem[-1]))
        for key, values in arrays.items():
            group.create_array(key, data=values, chunks=(16, *values.shape[1:]))
    return path


def imported(paths, out="out.zarr", force=False, **keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    return Store(hpcml.import_files(paths, keys, out=out, force=force))


def read(store, name):
    return store.read(name, np.arange(store.schema.rows))


def refused(match, paths, **keys):
    before = set(Path().iterdir())
    with pytest.raises(hpcml.InputError, match=match):
        imported(paths, **keys)
    assert set(Path().iterdir()) == before


def test_every_format_and_layout_gives_the_same_store():
    odd = {"x": np.asfortranarray(X).astype(">f8"), "y": Y.astype(">i8")}
    for name, values in odd.items():
        np.save(name, values)
    halves = [save(f"{n}.npz", x=X[part], y=Y[part]) for n, part in enumerate([slice(7), slice(7, None)])]
    inputs = [save("a.h5", **odd), save("a.npz", **odd), save("2.zarr", **odd), save("3.zarr", x=X, y=Y)]
    stores = [imported(one, f"{n}.out") for n, one in enumerate([*inputs, ["x.npy", "y.npy"], halves])]
    turned = save("t.h5", **{"sim/cube": X.transpose(2, 1, 0), "label": Y})
    stores.append(imported(turned, x="sim/cube", x__axes=[2, 1, 0], y="label"))
    assert len({store.schema.fingerprint for store in stores}) == 1
    assert len(stores[0].schema.shards) == 3
    for store in stores:
        np.testing.assert_array_equal(read(store, "x"), X.astype(np.float32), strict=True)
        np.testing.assert_array_equal(read(store, "y"), Y, strict=True)


@settings(max_examples=60)
@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.booleans(), st.data())
def test_npy_streams_in_any_order_of_axes(shape, fortran, data):
    values = np.arange(np.prod(shape)).reshape(shape)
    np.save("a.npy", np.asfortranarray(values) if fortran else values)
    axes = data.draw(st.permutations(range(len(shape))))
    blocks = list(npy.npy_fields(Path("a.npy"))[0].transposed(axes).blocks())
    np.testing.assert_array_equal(np.concatenate(blocks), values.transpose(axes))
    assert all(len(block) == 1 or block.size <= fields.BLOCK_VALUES for block in blocks)


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (X, "float32"),
        (X * 1e45, "float64"),
        (X * 1e-50, "float64"),
        (X + 1.7e9, "float64"),
        (Y * 1e6 + 1, "float64"),
        (Y + 2**60, "int64"),
        (Y.astype("u2"), "int32"),
        (Y > 3, "uint8"),
    ],
)
def test_values_are_never_damaged(values, dtype):
    stored = read(imported(save("a.npz", x=values)), "x")
    assert stored.dtype == dtype
    np.testing.assert_array_equal(stored, values.astype("f4") if dtype == "float32" else values)


def test_packed_values_units_and_compound_datasets_are_understood():
    with h5py.File(
        save("a.h5", t=Y.astype("i2"), table=np.rec.fromarrays([Y, 2 * Y], names="a,b")), "a"
    ) as file:
        file["t"].attrs.update(units="K", scale_factor=0.5, add_offset=100)
    store = imported("a.h5", x=["table/b", "table/a"], y="t")
    assert store.schema.arrays["y"].unit == "K"
    np.testing.assert_array_equal(read(store, "y"), 100 + Y / 2)
    np.testing.assert_array_equal(read(store, "x"), np.c_[2 * Y, Y])


def test_the_members_of_numpy_records_are_arrays():
    np.save("a.npy", np.rec.fromarrays([X, Y], dtype=[("x", ">f8", (3, 2)), ("y", ">i8")]))
    assert imported("a.npy").schema.fingerprint == imported(save("a.h5", x=X, y=Y), "b").schema.fingerprint


def test_each_file_can_be_a_row():
    paths = [save(f"{row}.h5", image=X[row], mass=row / 2, age=1.0) for row in range(4)]
    refused("row_per_file", paths, y="mass")
    store = imported(paths, x="image", y=["mass", "age"], row_per_file=True)
    np.testing.assert_allclose(read(store, "x"), X[:4], rtol=1e-6)
    np.testing.assert_array_equal(read(store, "y"), [[0, 1], [0.5, 1], [1, 1], [1.5, 1]])


def test_bad_values_and_shapes_are_named_and_leave_nothing():
    bad, good = X.copy(), save("good.npz", x=X, y=Y)
    bad[33, 1, 0] = np.nan
    refused(r"bad.h5, x: the value at \[33, 1, 0\] is nan", [good, save("bad.h5", x=bad, y=Y)])
    refused(r"at \[0, 1, 33\]", save("turned.npz", x=bad.T), x__axes=[2, 1, 0])
    refused(r"wide.npz, x: has rows of shape \(6,\)", [good, save("wide.npz", x=X.reshape(40, 6), y=Y)])
    refused("do not pair up", save("short.npz", x=X, y=Y[1:]))
    refused("some files but not all", [save("x.npz", x=X), good, save("y.npz", y=Y)])
    refused("other.npz has z", [good, save("other.npz", z=X)], x="x")
    refused("complex", save("complex.npz", x=X * 1j))
    refused("too large for float32", save("large.npz", x=X * 1e45), x__dtype="float32")
    refused(r"good.npz has x \(40, 3, 2\), y", good, x="images")
    refused("did you mean 'fractions'", good, fraction="0.5")
    refused("given twice", [good, good])


@pytest.mark.parametrize("name", ["a.h5", "a.npz", "a.npy"])
def test_a_truncated_file_is_refused(name):
    np.save(name, X) if name == "a.npy" else save(name, x=X)
    Path(name).write_bytes(Path(name).read_bytes()[:-100])
    refused(f"{name}.*cut short", name)


def test_chunks_that_were_never_written_are_refused():
    save("3.zarr", x=X)
    Path("3.zarr/x/c/1/0/0").unlink()
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (40,), "f4", chunks=(10,))[:30] = 1
    refused("only 2 of its 3 chunks", "3.zarr")
    refused("only 3 of its 4 chunks", "a.h5")
    assert read(imported("a.h5", sparse=True), "x").sum() == 30


def test_a_file_that_changes_meanwhile_leaves_the_old_store(monkeypatch):
    old = files(imported(save("a.npz", x=X)).path)
    np.save("b.npy", X + 1)
    monkeypatch.setattr(writing, "is_there", lambda *_: np.save("b.npy", X + 2))
    refused("changed while", "b.npy", force=True)
    assert files(Path("out.zarr")) == old


def test_repeating_skips_or_mends_and_nothing_else_is_replaced_unasked():
    source = save("my data.h5", x=X, y=Y)
    first = files(imported(source).path)
    assert (
        json.loads(cli("import", source, "--out", "small.zarr", "y=y", "--json").stdout)["action"]
        == "finished"
    )
    assert hpcml.import_files(source, out="out.zarr").action == "skipped"
    Path("out.zarr/x/c/1/0/0").unlink()
    assert files(imported(source).path) == first
    refused("--force", source, seed=1)
    refused("would be lost", "out.zarr", force=True)
    with pytest.raises(hpcml.InputError, match="not an hpcml store"):
        imported(source, out=save("3.zarr", x=X), force=True)
    assert files(imported(source, seed=1, force=True).path) != first


def test_different_data_never_share_a_fingerprint():
    nudged = X.copy()
    nudged[-1, -1, -1] += 1e-3
    cases = [({"x": X}, {}), ({"x": nudged}, {}), ({"x": X.reshape(40, 6)}, {}), ({"z": X}, {})]
    cases += [({"x": X}, {"seed": 1}), ({"x": X}, {"x__unit": "m"})]
    stores = [
        imported(save("a.npz", **arrays), f"{n}.zarr", **keys) for n, (arrays, keys) in enumerate(cases)
    ]
    assert len({store.schema.fingerprint for store in stores}) == len(cases)


def test_a_store_can_be_imported_with_its_splits(store):
    copy = imported(store, a="x")
    np.testing.assert_array_equal(copy.rows("test"), Store(store).rows("test"))
    assert copy.schema.arrays["a"].unit == "m"
    assert [field.name for field in Contents.of(copy.path).fields] == ["a", "split"]


def test_numbered_parts_pair_up_with_one_array_of_labels_in_numerical_order():
    np.savez("parts.npz", y=np.arange(24.0), **{f"part_{n}": np.arange(2.0) + 2 * n for n in range(12)})
    store = Store(hpcml.import_files("parts.npz", {"x": "part_*", "y": "y"}, out="parts.zarr"))
    np.testing.assert_array_equal(store.read("x", np.arange(24)), np.arange(24))

    np.save("y.npy", np.arange(24.0))
    for n in range(12):
        np.save(f"x_{n}.npy", np.arange(2.0) + 2 * n)
    with pytest.raises(hpcml.InputError, match=r"x_11\.npy comes before .*x_2\.npy"):
        hpcml.import_files(sorted(Path().glob("*.npy")), {"x": "x_*", "y": "y"}, out="files.zarr")
