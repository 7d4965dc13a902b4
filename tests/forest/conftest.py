import pytest
import torch

from hpcml.forest.simulation import ForestOptions, ForestSimulation
from hpcml.stores.schema import Schema


@pytest.fixture(scope="session")
def simulation():
    return ForestSimulation(ForestOptions(sightlines=512))


@pytest.fixture(scope="session")
def mocks(simulation):
    return {name: torch.from_numpy(array) for name, array in simulation.generate(0, 512, "cpu").items()}


@pytest.fixture(scope="session")
def schema(simulation):
    return Schema(
        kind="forest",
        parameters=simulation.options.model_dump(),
        attributes=simulation.attributes,
        rows=simulation.rows,
        shard_rows=simulation.shard_rows,
        arrays=simulation.arrays,
    )
