"""Search spaces, and the settings of a sweep."""

import math
from typing import Any, Literal, Self

from pydantic import model_validator

from hpcml.errors import InputError, unknown
from hpcml.files import StrPath
from hpcml.options import Options
from hpcml.runs import catalog, yamlio
from hpcml.runs.recipe import OUTSIDE_IDENTITY, SECTIONS

RANGES = ("uniform", "log_uniform", "integer", "log_integer")
LISTS = ("choice", "grid")


class Dimension(Options):
    """The values that one recipe key may take: `[low, high]` for a range, or each of them."""

    kind: str
    values: list[Any]

    @classmethod
    def read(cls, key: str, entry: Any) -> Self:
        if key in (*OUTSIDE_IDENTITY, "seed", "warm_start"):
            raise InputError(f"{key} cannot be searched: trials must share it to be comparable")
        if not isinstance(entry, dict) or len(entry) != 1:
            raise InputError(f"{key} needs one of {', '.join(RANGES + LISTS)}, such as {{uniform: [0, 1]}}")
        ((kind, values),) = entry.items()
        kind = kind.replace("-", "_")
        if kind not in RANGES + LISTS:
            raise unknown(f"kind of range for {key}", kind, RANGES + LISTS)
        if not isinstance(values, list) or not values:
            raise InputError(f"{key}: {kind} needs a list, not {values!r}")
        if kind in RANGES:
            types = (int,) if kind.endswith("integer") else (int, float)
            numbers = all(type(value) in types and math.isfinite(value) for value in values)
            if len(values) != 2 or not numbers or values[0] >= values[1]:
                raise InputError(f"{key}: {kind} needs [low, high] with low below high, not {values}")
            if kind.startswith("log") and values[0] <= 0:
                raise InputError(f"{key}: {kind} needs limits above zero, not {values}")
        elif len({repr(value) for value in values}) < len(values):
            raise InputError(f"{key}: {kind} repeats a value")
        return cls(kind=kind, values=values)


def load_space(name: StrPath) -> dict[str, Dimension]:
    path = catalog.find("space", name, catalog.shipped("tune_spaces"))
    entries = yamlio.read_mapping(path)
    for section in SECTIONS:
        if isinstance(entries.get(section), dict):
            entries |= {f"{section}.{key}": entry for key, entry in entries.pop(section).items()}
    try:
        return {key: Dimension.read(key, entry) for key, entry in entries.items()}
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


class Sweep(Options):
    """The part of a sweep that belongs to its identity."""

    space: dict[str, Dimension]
    search: Literal["tpe", "random", "grid"]
    prune: bool

    @model_validator(mode="after")
    def _can_search(self) -> Self:
        if not self.space:
            raise ValueError("the space has no keys to search")
        for key, dimension in self.space.items():
            if self.search == "grid" and dimension.kind in RANGES:
                raise ValueError(f"a grid search needs lists of values, but {key} is {dimension.kind}")
        return self

    @property
    def grid(self) -> dict[str, list[Any]]:
        """The keys whose combinations are visited in turn, and not sampled."""
        kinds = LISTS if self.search == "grid" else ("grid",)
        return {key: dimension.values for key, dimension in self.space.items() if dimension.kind in kinds}

    @property
    def size(self) -> int | None:
        """How many different trials there are, if the grid is the whole space."""
        return math.prod(map(len, self.grid.values())) if len(self.grid) == len(self.space) else None
