from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
import zarr
from torch import nn

import hpcml
from hpcml.stores.importing.observations import read_observations
from hpcml.stores.store import Store
from hpcml.tasks.adapter import Adapter
from hpcml.tasks.scaling import Scale
from tests.support import results

HERE = hpcml.Profile(cpus_per_node=1)
X = np.random.default_rng(0).normal(size=(400, 2))
KIND = (X[:, 0] > 0).astype(int) + (X[:, 1] > 0)
OWN = """
from torch import nn

class Logit(nn.Sequential):
    def __init__(self, in_features):
        super().__init__(nn.Linear(in_features, 1))

class Tokens(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Embedding(3, 4), nn.Flatten(), nn.LazyLinear(1))
"""


def store_of(**arrays):
    np.savez("data.npz", **arrays)
    return hpcml.import_files("data.npz", out="data.zarr", force=True)


def trained(data, seeds=1, run=None, **keys):
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    common = {"data": data, "epochs": 12, "lr": 0.03, "batch_size": 32, "precision": "float32"}
    Path("own.py").write_text(OWN)
    own = {} if "model.class" in keys else {"model.width": 16, "model.depth": 1}
    return hpcml.train("supervised", common | own | keys, seeds=seeds, run=run, on=HERE)


def test_targets_of_any_size_come_back_in_their_own_units():
    x = X * [1e-3, 1] + [1.7e9, 0]
    y = np.c_[1e45 * (5 + X[:, 0]), 1e-6 * X[:, 1]]
    run = trained(store_of(when=x, out=y), task__x="when", task__y="out")
    metrics, model = hpcml.evaluate(run).metrics, hpcml.load(run)
    assert min(metrics["r2_out_0"], metrics["r2_out_1"]) > 0.99
    assert metrics["r2"] == pytest.approx((metrics["r2_out_0"] + metrics["r2_out_1"]) / 2)
    assert (abs(model.predict(x[:9]).mean - y[:9]) < 0.2 * y.std(0)).all()
    assert model.predict(x[0]).mean.shape == (1, 2) and not model.predict(x).notes
    assert "far outside" in model.predict(X).notes[0]
    with pytest.raises(hpcml.InputError, match=r"shape \(2, 400\)"):
        model.predict(x.T)


def test_a_run_resumes_exactly_and_is_drawn(store):
    keys = {"schedule": "constant", "dropout": 0.1}
    trained(store, run="resumed", epochs=1, **keys)
    run = trained(store, run="resumed", epochs=2, **keys)
    assert results(run) == results(trained(store, epochs=2, **keys))
    task = hpcml.load(run).task
    (figure,) = task.figures(torch.arange(3.0), {"y": torch.arange(3.0)}).values()
    assert figure.axes[0].get_ylabel() == "Predicted y [s]"


def test_a_table_is_classified_and_read_again_by_its_column_names():
    names = np.array(["neither", "one", "=both"])[KIND]
    Path("t.csv").write_text(
        "a,b,kind\n" + "".join(f"{a},{b},{n}\n" for (a, b), n in zip(X, names, strict=True))
    )
    run = trained(hpcml.import_files("t.csv", {"x": "a,b", "y": "kind"}, out="t.zarr"), seeds=2)
    assert hpcml.evaluate(run).metrics["accuracy"] > 0.9
    Path("new.csv").write_text("note;b;a\nfirst;2;2\nsecond;-2;-2\n")
    table = hpcml.predict(run, "new.csv", out="out.csv").table
    assert table["class"].tolist() == ["=both", "neither"] and table["p_neither"][1] > 0.9
    assert ",=both" not in Path("out.csv").read_text()
    swapped = hpcml.import_files("t.csv", {"x": "b,a", "y": "kind"}, out="swapped.zarr")
    with pytest.raises(hpcml.InputError, match="not those that the model learnt"):
        hpcml.evaluate(run, {"data": swapped})


@pytest.mark.parametrize(
    ("y", "keys"),
    [
        (np.eye(3)[KIND], {"task__classes": 3}),
        (np.sign(X[:, :1]), {"task__classes": [1, -1], "model__class": "own.py:Logit"}),
        (np.stack([X > 0] * 3, axis=2), {"task__classes": 2}),
    ],
    ids=["one-hot", "one logit", "a label for each pixel"],
)
def test_labels_come_in_the_usual_forms(y, keys):
    assert hpcml.evaluate(trained(store_of(x=X, y=y), **keys)).metrics["accuracy"] > 0.9


def test_an_embedding_gets_integers():
    run = trained(store_of(x=KIND[:, None], y=KIND % 2 * 10.0), model__class="own.py:Tokens")
    np.testing.assert_allclose(hpcml.load(run).predict([0, 1, 2]).mean, [0, 10, 0], atol=0.3)


def test_mistakes_in_keys_and_labels_are_named():
    data = store_of(x=X, y=KIND + 1)
    with pytest.raises(hpcml.InputError, match=r"task.y to one of \['x', 'y'\]"):
        trained(data, task__y="label")
    with pytest.raises((hpcml.InputError, hpcml.RunError), match="y holds 3, which is none of the classes"):
        trained(data, task__classes=3)


@pytest.mark.parametrize(
    ("x_shape", "network", "y_shape"),
    [
        ((), nn.Linear(1, 1), ()),
        ((3,), nn.Sequential(nn.Linear(3, 1), nn.Flatten(0)), (1,)),
        ((5, 5), nn.Conv2d(1, 1, 3, padding=1), (5, 5)),
        ((5, 5), nn.Sequential(nn.Linear(25, 6), nn.BatchNorm1d(6)), (2, 3)),
    ],
)
def test_a_network_gets_the_shapes_that_it_expects(x_shape, network, y_shape):
    adapter = Adapter(network, torch.zeros(x_shape), [y_shape])
    assert network.training and adapter(torch.ones(4, *x_shape)).shape == (4, *y_shape)


def test_a_network_of_the_wrong_shape_is_told_so():
    with pytest.raises(
        hpcml.InputError, match=r"take x of shape \(N, 3, 2\) and give \(N, 2, 3\).*\(7, 3, 2\)"
    ):
        Adapter(nn.Linear(2, 2), torch.zeros(3, 2), [(2, 3)])


def test_each_channel_gets_one_scale_and_a_constant_none():
    images = torch.randn(50, 3, 4, 4) * torch.tensor([1e20, 1e-20, 0])[:, None, None]
    scale = Scale((3, 4, 4))
    scale.fit(images)
    assert scale.std.shape == (3, 1, 1)
    torch.testing.assert_close(scale(images).std((0, 2, 3), correction=0), torch.tensor([1.0, 1, 0]))


def test_observations_stream_from_every_kind_of_file(store):
    schema, x = Store(store).schema, np.arange(20_000.0).reshape(-1, 4)
    np.save("a.npy", x)
    np.savez("a.npz", other=x[:, :3], readings=x)
    np.savetxt("one.txt", x[0])
    zarr.save_array("a.zarr", x)
    with h5py.File("a.h5", "w") as file:
        file.update(x=x, also=x + 1)

    def read(name):
        return list(read_observations([Path(name)], schema, "x"))

    for name in ("a.npy", "a.npz", "a.zarr", "a.h5"):
        assert len(read(name)) > 1 and (np.concatenate(read(name)) == x).all()
    assert read("one.txt")[0].tolist() == [[0, 1, 2, 3]] and len(read(store)[0]) == 300
    np.savez("two.npz", a=x, b=x)
    np.save("turned.npy", x.T)
    with h5py.File("a.h5", "a") as file:
        file["x"].attrs["unit"] = "cm"
    for name, message in {"two.npz": "array=NAME", "turned.npy": r"\(4, 5000\)", "a.h5": "'cm'"}.items():
        with pytest.raises(hpcml.InputError, match=message):
            read(name)


def test_guessing_each_targets_mean_explains_nothing_however_many_there_are():
    y = np.random.default_rng(0).normal(size=(400, 17)) + 100 * np.arange(17)
    run = trained(store_of(x=X, y=y), epochs=1)
    assert abs(hpcml.evaluate(run).metrics["r2"]) < 0.1


def test_weights_refuse_a_store_whose_targets_are_in_another_order():
    np.savetxt("table.csv", np.c_[X, X**2], delimiter=",", header="a,b,m,r", comments="")
    first, swapped = (hpcml.import_files("table.csv", {"x": "a,b", "y": y}, out=y) for y in ("m,r", "r,m"))
    with pytest.raises(hpcml.InputError, match="columns of y"):
        hpcml.evaluate(trained(first, epochs=1), {"data": swapped})
