import pytest
import torch

from hpcml.reionization.simulator.simulation import ReionizationOptions, ReionizationSimulation
from hpcml.reionization.task import NeutralFractionTask
from hpcml.stores.schema import Schema


@pytest.fixture(scope="session")
def simulation():
    """On the coarsest grid that fills every bin."""
    return ReionizationSimulation(ReionizationOptions(samples=200, cells=32))


@pytest.fixture(scope="session")
def rows(simulation):
    arrays = simulation.generate(0, simulation.rows, "cpu")
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


@pytest.fixture(scope="session")
def make_task(simulation):
    def make(noise="none", arrays=simulation.arrays, kind=NeutralFractionTask, **options):
        schema = Schema(kind="mock", parameters={}, attributes={}, rows=200, shard_rows=16, arrays=arrays)
        return kind(kind.options_type(noise=noise, **options), schema)

    return make
