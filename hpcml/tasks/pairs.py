"""Two arrays of any store, one to see and one to learn, and users' observations of the first."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hpcml.engine.prediction import finite_array
from hpcml.errors import InputError
from hpcml.files import json_digest
from hpcml.options import Options
from hpcml.stores.importing.observations import observation_count
from hpcml.stores.schema import Schema
from hpcml.tasks.scaling import Scale, Scaling

FAR_OUT = 10.0
"""An observation whose standardised values have a larger root mean square gets a note."""
_NAMED = ("columns of x, in order,", "columns of y, in order,", "classes", "units of x", "units of y")


class PairOptions(Options):
    x: str = "x"
    """The store's array that the network sees."""
    y: str = "y"
    """The array that it learns."""
    x_scaling: Scaling = "auto"
    """auto standardises each index of a row's first axis. Or each value, one shared scale, or none."""


class Pair:
    def __init__(self, options: PairOptions, schema: Schema) -> None:
        for key, name in (("x", options.x), ("y", options.y)):
            if name not in schema.arrays:
                raise InputError(
                    f"the store has no array {name!r}: set task.{key} to one of {list(schema.arrays)}"
                )
        if options.x == options.y:
            raise InputError(f"task.x and task.y are both {options.x!r}")
        columns, classes = (schema.attributes.get(key, {}) for key in ("columns", "classes"))
        if options.x in classes:
            raise InputError(f"task.x={options.x} holds text labels, and a network takes numbers")
        self.x, self.y = schema.arrays[options.x], schema.arrays[options.y]
        self._x_columns, self._y_columns = columns.get(options.x), columns.get(options.y)
        self.y_classes: list[str] | None = classes.get(options.y)
        count = math.prod(self.y.shape)
        numbered = [options.y] if count == 1 else [f"{options.y}_{index}" for index in range(count)]
        self.y_names: list[str] = columns.get(options.y) or numbered
        self.y_units: list[str] = (
            schema.attributes.get("column_units", {}).get(options.y) or [self.y.unit] * count
        )

    def remember_names(self, model: nn.Module) -> None:
        """So that its weights refuse a store with other units, or columns or classes in another order."""
        names = [self._x_columns, self._y_columns, self.y_classes, self.x.unit, self.y.unit]
        model.register_buffer(
            "names", torch.tensor([int(json_digest(one)[:15], 16) if one else 0 for one in names])
        )
        model.register_load_state_dict_pre_hook(_check_names)

    def observations(self, observed: Any) -> np.ndarray:
        """Rows like those of x, and as exact."""
        if self._x_columns and hasattr(observed, "columns"):  # A data frame: by name, as for a file.
            if missing := [name for name in self._x_columns if name not in observed.columns]:
                raise InputError(f"the input has no column {missing[0]!r}")
            observed = observed[self._x_columns]
        values = finite_array(observed, np.float32 if np.can_cast(self.x.dtype, np.float32) else np.float64)
        if not observation_count(values.shape, self.x.shape):
            raise InputError(f"the input has the shape {values.shape}, not that of rows of {self.x.shape}")
        return values.reshape(-1, *self.x.shape)

    @staticmethod
    def far_out_notes(scale: Scale, x: np.ndarray) -> list[str]:
        standard = scale(torch.from_numpy(x).to(scale.mean.device)).reshape(len(x), -1)
        if scale.is_used and (standard.square().mean(1) > FAR_OUT**2).any():
            return ["some observations lie far outside the training data: check their units and order"]
        return []


def _check_names(model: nn.Module, weights: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    ours = model.get_buffer("names").tolist()
    theirs = weights[f"{prefix}names"].tolist() if f"{prefix}names" in weights else ours
    for what, one, other in zip(_NAMED, ours, theirs, strict=True):
        if one and other and one != other:
            raise InputError(f"this store's {what} are not those that the model learnt")
