"""The protocol between a simulator and the store writer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, cast

import numpy as np
from pydantic import NonNegativeInt

from hpcml.options import Options
from hpcml.stores.schema import ArraySpec


class SimulationOptions(Options):
    seed: NonNegativeInt = 0
    """The same seed gives the same store."""


class Simulation[OptionsT: SimulationOptions](ABC):
    """A source of rows, registered under the entry point group `hpcml.simulations`.

    Construction must be cheap. Each worker makes one instance and asks it for many shards, so costly
    tables belong in cached properties.
    """

    options_type: ClassVar[type[SimulationOptions]]

    def __init__(self, options: OptionsT) -> None:
        self.options = options

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> "Simulation":
        """The simulation that a user's keys ask for, or a store's recorded ones."""
        return cls(cast(OptionsT, cls.options_type.parse(keys)))

    @property
    @abstractmethod
    def rows(self) -> int: ...

    @property
    @abstractmethod
    def shard_rows(self) -> int:
        """Rows in one unit of work, which is one file for each array. It depends on the options alone."""

    @property
    @abstractmethod
    def arrays(self) -> Mapping[str, ArraySpec]: ...

    @property
    def attributes(self) -> Mapping[str, Any]:
        """JSON values that hold for every row."""
        return {}

    @property
    def processes_per_gpu(self) -> int:
        """How many may share one. With 0 it runs on all the cores instead."""
        return 1

    @abstractmethod
    def splits(self) -> Mapping[str, np.ndarray]:
        """The row numbers of `train`, `validation` and `test`. A row may be in none."""

    def prepare(self, store: Path) -> None:
        """Before a job starts, put into the store's folder whatever its workers will need."""

    @abstractmethod
    def generate(self, start: int, stop: int, device: str) -> Mapping[str, np.ndarray]:
        """One shard of every array. The values must not depend on which shards came before."""
