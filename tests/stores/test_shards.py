import numpy as np
import pytest
import torch
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcml.stores import writer
from hpcml.stores.schema import ArraySpec
from hpcml.stores.simulation import SimulationOptions
from hpcml.stores.store import Store
from tests.support import ToySimulation, make_store

SHAPES = {"float32": (3, 2), "float64": (), "int16": (5,), "uint8": (1,), "bool": (9,)}


class Kinds(ToySimulation):
    """Several chunks to a shard, and a last shard that ends within a chunk."""

    arrays = {
        dtype: ArraySpec(shape=shape, unit="", description="", dtype=dtype) for dtype, shape in SHAPES.items()
    }

    def generate(self, start, stop):
        rng = np.random.default_rng(start)
        return {dtype: rng.integers(0, 5, (stop - start, *shape)) for dtype, shape in SHAPES.items()}


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "_CHUNK_BYTES", 200)
        path = make_store(tmp_path_factory.mktemp("data") / "kinds.zarr", Kinds(SimulationOptions()))
    return Store(path), {dtype: zarr.open_array(path / dtype)[:] for dtype in SHAPES}


@settings(max_examples=25)
@given(st.sets(st.integers(0, 299), min_size=1), st.booleans())
def test_rows_of_any_kind_decode_as_zarr_decodes_them(kinds, chosen, invert):
    store, expected = kinds
    rows = np.array(sorted(set(range(300)) - chosen if invert else chosen))
    for dtype, values in expected.items():
        read = store.read(dtype, rows)
        np.testing.assert_array_equal(read, values[rows], strict=True)
        assert torch.from_numpy(read).shape == read.shape
