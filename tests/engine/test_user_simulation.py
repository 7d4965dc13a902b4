import shutil
from pathlib import Path

import numpy as np
import pytest
import zarr

import hpcml
from hpcml.engine.user_simulation import UserSimulation
from hpcml.stores.store import Store
from tests.support import files

HERE = hpcml.Profile(cpus_per_node=1)
SOURCE = """
import random
import numpy as np
import torch
from helper import OFFSET

MIXING = np.random.rand()

def simulate(rng, seed, row, scale: float = 1.0, shape=(2,), limit=np.inf):
    assert isinstance(shape, tuple) and limit > 1e300
    draws = [rng.random(), np.random.rand(), torch.rand(()).item(), random.random()]
    return {"x": scale * np.array(draws) + OFFSET, "mixing": torch.tensor(MIXING), "seed": seed, "row": row}
"""


@pytest.fixture(autouse=True)
def _source():
    Path("sim.py").write_text(SOURCE)
    Path("helper.py").write_text("OFFSET = 0\n")


def simulate(out="out.zarr", **keys):
    return hpcml.simulate("sim.py:simulate", out, {"samples": 12, **keys}, on=HERE)


def test_rows_differ_and_depend_on_no_other_row_whichever_generator_they_use():
    np.random.seed(5)
    store = Store(simulate(scale=2, **{"x.unit": "m"}))
    assert np.random.rand() == np.random.RandomState(5).rand(), "the caller's generator is as it was"
    group = zarr.open_group(store.path)
    assert len(np.unique(group["x"][:])) == 48 and 1 < group["x"][:].max() < 2
    assert len(set(group["seed"][:])) == 12 and group["row"][:].tolist() == list(range(12))
    assert store.schema.arrays["x"].unit == "m" and store.schema.arrays["row"].dtype == "int64"
    copy = shutil.copytree(store.path, "copy.zarr")
    Path("sim.py").unlink()
    Path("helper.py").write_text("OFFSET = 100\n")
    for name, values in (
        UserSimulation.of_store(Path(copy).resolve(), store.schema).generate(9, 11, "cpu").items()
    ):
        np.testing.assert_array_equal(values, group[name][9:11])


def test_a_store_is_mended_by_the_same_code_and_refuses_any_other():
    path = simulate().path
    whole, fingerprint = files(path), Store(path).schema.fingerprint
    assert simulate().action == "skipped"
    (path / "x/c/1/0").unlink()
    (path / ".code/helper.py").write_text("OFFSET = 3\n")
    with pytest.raises(hpcml.RunError, match="not that with which"):
        UserSimulation.of_store(path, Store(path).schema)
    assert files(simulate().path) == whole
    Path("helper.py").write_text("OFFSET = 1\n")
    with pytest.raises(hpcml.InputError, match=r"code\.helper\.py"):
        simulate()
    assert Store(simulate("other.zarr")).schema.fingerprint != fingerprint


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("rng.random(), 1", "not a dict"),
        ("{'x': 1 / 0}", "row 0, at line 4 of sim.py: ZeroDivisionError"),
        ("{'x': np.random.default_rng().random()}", "two different x"),
        ("{'x': SHARED.random()}", "two different x"),
        ("{'x': 'text'}", "not as real numbers"),
        ("{'a/b': 1}", "cannot name an array"),
        ("{'x': np.zeros(1 + row // 5)}", r"row 5 with the shape \(2,\)"),
        ("{'x': np.nan if row == 6 else 1.0}", "x in row 6 with NaN"),
        ("{'x': row / 2 if row else 0}", "row 1 with values that int64 cannot hold: give x.dtype=float64"),
    ],
)
def test_a_faulty_function_is_told_where(body, message):
    head = "import numpy as np\nSHARED = np.random.default_rng(0)\ndef simulate(rng, row):\n"
    Path("sim.py").write_text(f"{head}    return {body}\n")
    with pytest.raises((hpcml.InputError, hpcml.RunError), match=message):
        simulate()
    assert "row" in body or not Path("out.zarr").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"scal": 2}, "did you mean 'scale'"),
        ({"scale": "big"}, "valid number"),
        ({"z.unit": "m"}, "array 'z'"),
    ],
)
def test_keys_are_checked_against_the_function(keys, message):
    with pytest.raises(hpcml.InputError, match=message):
        simulate(**keys)
