"""What a store says about itself. Runs keep a copy, so that they predict without the store."""

import math
from typing import Any

from hpcml.files import json_digest
from hpcml.options import Options, difference

SPLITS = ("train", "validation", "test")


class ArraySpec(Options):
    shape: tuple[int, ...]
    """Of one row."""
    unit: str
    """Empty for a pure number."""
    description: str
    dtype: str = "float32"

    @property
    def row_bytes(self) -> int:
        from numpy import dtype  # `status` reads schemas, and has no time to import NumPy.

        return math.prod(self.shape) * dtype(self.dtype).itemsize


class Schema(Options):
    kind: str
    """The simulation that made the store."""
    parameters: dict[str, Any]
    """Its keys, the seed among them."""
    attributes: dict[str, Any]
    """Facts that hold for every row, such as the redshift or the bin edges."""
    rows: int
    shard_rows: int
    arrays: dict[str, ArraySpec]

    @property
    def fingerprint(self) -> str:
        """Known before any row is written, so that training can be queued behind a simulation."""
        return json_digest([self.kind, self.parameters, self.attributes, self.rows])

    def change_to(self, other: "Schema") -> str:
        """In the keys that users gave, if those differ, since the rest follows from them."""
        keys = ({"kind": schema.kind, **schema.parameters} for schema in (self, other))
        return difference(*keys) or difference(self.model_dump(), other.model_dump())

    @property
    def shards(self) -> range:
        return range(-(-self.rows // self.shard_rows))

    def shard_span(self, shard: int) -> slice:
        return slice(shard * self.shard_rows, min((shard + 1) * self.shard_rows, self.rows))
