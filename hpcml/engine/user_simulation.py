"""A user's function as a simulation, whose first row tells what the store holds."""

import copy
import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from pydantic import ConfigDict, PositiveInt, create_model

from hpcml.engine.user_function import UserFunction, generators_kept
from hpcml.errors import InputError, RunError, unknown
from hpcml.options import Options
from hpcml.stores.importing import splits
from hpcml.stores.importing.precision import Precision, integer_dtype
from hpcml.stores.importing.selection import DType, check_name
from hpcml.stores.schema import ArraySpec, Schema
from hpcml.stores.simulation import Simulation, SimulationOptions
from hpcml.stores.store import Store

_SHARD_BYTES = 2**26
_SHARDS = 64
"""Enough to share between workers, and to lose little in a kill."""
_FEWEST_SHARD_ROWS = 4

_FEW_VALUES = 16


class ArrayKeys(Options):
    """`NAME.unit` and the like."""

    unit: str | None = None
    dtype: DType | None = None
    description: str | None = None


class FunctionOptions(splits.FractionOptions, SimulationOptions):
    samples: PositiveInt = 1000
    """Rows, each from one call."""
    repeatable: bool = True
    """Set false to accept a function that gives other values each time."""
    arrays: dict[str, ArrayKeys] = {}


class UserSimulation(Simulation[FunctionOptions]):
    def __init__(self, function: UserFunction, keys: Mapping[str, Any]) -> None:
        super().__init__(_options_type(function).parse(keys))
        self.function = function
        # As workers will read them from the store; but JSON would turn a default's tuples into lists.
        values = self.options.model_dump(mode="json", exclude=set(FunctionOptions.model_fields))
        defaults = type(self.options).model_construct().model_dump(mode="json")
        self._keys = {name: value for name, value in values.items() if (name, value) not in defaults.items()}
        self._arrays: Mapping[str, ArraySpec] = {}

    @classmethod
    def plan(cls, reference: str, keys: Mapping[str, Any], store: Path) -> Self:
        """From the user's own files. Unless `store` has been begun, this makes the first row, twice."""
        plain, arrays = {}, dict[str, dict[str, Any]]()
        for key, value in keys.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{key}={value}: a store can only record finite numbers")
            name, dot, inner = key.partition(".")
            if dot:
                arrays.setdefault(name, {})[inner] = value
            else:
                plain[key] = value
        parsed = {name: ArrayKeys.parse(values, f"{name}.") for name, values in arrays.items()}
        simulation = cls(UserFunction(reference), {"arrays": parsed, **plain})
        with suppress(InputError):
            simulation._arrays = Store(store).schema.arrays  # If it is another's, the writer will refuse it.
        try:
            simulation._arrays = simulation._arrays or simulation._probe()
        except RunError as error:
            raise InputError(str(error)) from error.__cause__
        return simulation

    @classmethod
    def of_store(cls, store: Path, schema: Schema) -> Self:
        simulation = cls(UserFunction(schema.kind, store), schema.parameters)
        if simulation.attributes != schema.attributes:
            raise RunError(f"the code of {schema.kind} is not that with which {store} was begun")
        simulation._arrays = schema.arrays
        return simulation

    @property
    def rows(self) -> int:
        return self.options.samples

    @property
    def shard_rows(self) -> int:
        fitting = _SHARD_BYTES // sum(spec.row_bytes for spec in self.arrays.values())
        return max(1, min(max(_FEWEST_SHARD_ROWS, -(-self.rows // _SHARDS)), fitting, self.rows))

    @property
    def arrays(self) -> Mapping[str, ArraySpec]:
        return self._arrays

    @property
    def attributes(self) -> Mapping[str, Any]:
        return {"code": self.function.digests}

    def splits(self) -> Mapping[str, np.ndarray]:
        # At random, since a function that takes `row` may walk through a grid.
        return splits.by_code(
            splits.at_random(np.arange(self.rows), self.options.fractions, self.options.seed)
        )

    def prepare(self, store: Path) -> None:
        self.function.copy_to(store)

    def generate(self, start: int, stop: int, device: str) -> Mapping[str, np.ndarray]:
        shard = {
            name: np.empty((stop - start, *spec.shape), spec.dtype) for name, spec in self.arrays.items()
        }
        with generators_kept(device):
            for row in range(start, stop):
                values, units = self._row(row, device)
                if values.keys() != shard.keys():
                    raise RunError(
                        f"{self.function.name} gave {list(values)} in row {row}, not {list(shard)}"
                    )
                for name, value in values.items():
                    if units[name] not in ("", self.arrays[name].unit) and name not in self.options.arrays:
                        raise RunError(
                            f"{self.function.name} gave {name} in {units[name]} in row {row}, "
                            f"but in {self.arrays[name].unit!r} in row 0"
                        )
                    shard[name][row - start] = self._stored(name, value, row)
        return shard

    def _row(self, row: int, device: str) -> tuple[dict[str, np.ndarray], dict[str, str]]:
        """Its arrays, and the units of those that are astropy quantities."""
        # A function that changes a list in place must not affect the next row.
        result = self.function(self.options.seed, row, device, copy.deepcopy(self._keys))
        arrays = {}
        for name, value in result.items():
            place = f"{self.function.name} gave {name} in row {row}"
            try:
                array = np.array(value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value)
            except ValueError as error:
                raise RunError(f"{place}, which is not an array: {error}") from None
            if array.dtype.kind not in "biuf" or not array.size:
                raise RunError(f"{place} as {value!r:.40}, not as real numbers")
            if not np.isfinite(array).all():
                raise RunError(f"{place} with NaN or infinity in it")
            arrays[name] = array
        return arrays, {name: str(getattr(value, "unit", "")) for name, value in result.items()}

    def _stored(self, name: str, value: np.ndarray, row: int) -> np.ndarray:
        spec, place = self.arrays[name], f"{self.function.name} gave {name} in row {row}"
        if value.shape != spec.shape:
            raise RunError(f"{place} with the shape {value.shape}, but in row 0 {spec.shape}")
        with np.errstate(over="ignore", invalid="ignore"):
            stored = value.astype(spec.dtype)
        if not (np.isfinite(stored) if stored.dtype.kind == "f" else stored == value).all():
            raise RunError(f"{place} with values that {spec.dtype} cannot hold: give {name}.dtype=float64")
        return stored

    def _probe(self) -> dict[str, ArraySpec]:
        with generators_kept("cpu"):
            values, units = self._row(0, "cpu")
            again = self._row(0, "cpu")[0] if self.options.repeatable else values
        if strangers := self.options.arrays.keys() - values.keys():
            raise unknown("array", strangers.pop(), values)
        specs = {}
        for name, value in values.items():
            check_name(name)
            other = again.get(name, np.empty(0))
            rounding = 1e-6 * abs(value * 1.0).max()
            if other.shape != value.shape or not np.allclose(other, value, rtol=1e-4, atol=rounding):
                raise InputError(
                    f"{self.function.name} gave two different {name} for the same row, so workers might "
                    "repeat each other's: draw from its argument `rng`, seed other codes with an argument "
                    "`seed`, or give repeatable=false"
                )
            keys = self.options.arrays.get(name, ArrayKeys())
            specs[name] = ArraySpec(
                shape=value.shape,
                unit=keys.unit or units[name],
                description=keys.description or f"from {self.function.name}",
                dtype=keys.dtype or _dtype(value),
            )
        return specs


def _dtype(value: np.ndarray) -> str:
    if value.dtype.kind != "f":
        return integer_dtype(value.dtype)
    if value.size <= _FEW_VALUES:  # Too few to tell which digits matter, as in a date, and cheap to keep.
        return "float64" if value.dtype.itemsize > 4 else "float32"
    precision = Precision()
    precision.add(value.reshape(-1))
    return "float64" if precision.damage() else "float32"


def _options_type(function: UserFunction) -> type[FunctionOptions]:
    """Our keys, and those of the function's arguments that YAML can express."""
    fields: dict[str, Any] = {}
    for parameter in function.keys:
        name, default = parameter.name, parameter.default
        if name in FunctionOptions.model_fields:
            raise InputError(f"{function.name} has an argument {name!r}, as hpcml has a key: rename it")
        is_finite = not isinstance(default, float) or math.isfinite(default)
        if default is parameter.empty or isinstance(default, int | float | str | tuple | list | None):
            is_plain = parameter.annotation in (int, float, str, bool, "int", "float", "str", "bool")
            hint = parameter.annotation if is_plain and is_finite and default is not None else Any
            fields[name] = (hint, ... if default is parameter.empty else default)

    class Base(FunctionOptions):
        model_config = ConfigDict(
            extra="allow" if function.takes_any_key else "forbid",
            protected_namespaces=(),
            use_attribute_docstrings=False,
        )

    return create_model("Keys", __base__=Base, **fields)
