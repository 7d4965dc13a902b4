"""A recipe: everything that decides what a member learns."""

import os
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from hpcml.errors import InputError, unknown
from hpcml.files import StrPath
from hpcml.options import Options
from hpcml.runs import catalog, yamlio

SECTIONS = ("model", "task")
OUTSIDE_IDENTITY = ("data", "epochs", "checkpoint_seconds")


class Recipe(Options):
    data: str
    """The store."""
    epochs: PositiveInt = 100
    """Passes over the training split. Raising it extends a run."""
    batch_size: PositiveInt = 128
    """Examples in a step, over all workers together."""
    lr: PositiveFloat = 1e-3
    """The peak learning rate."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled, but an L2 penalty with adam."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Passed to the network."""
    seed: NonNegativeInt = 0
    """Of the first member; the others count up from it."""
    optimizer: Literal["adamw", "adam", "muon"] = "adamw"
    """adamw; adam; or muon, which leaves vectors and narrow matrices to adamw."""
    schedule: Literal["cosine", "constant", "step"] = "cosine"
    """cosine (after a short warm-up), constant, or step."""
    decay_epochs: PositiveInt = 100
    """With schedule=step, the epochs between two drops of the learning rate."""
    decay_factor: float = Field(0.5, gt=0, le=1)
    """With schedule=step, what each drop multiplies it by."""
    clip_norm: PositiveFloat | None = None
    """Scale down any step's gradient that is longer than this."""
    patience: PositiveInt | None = None
    """Stop after this many epochs without a better validation score."""
    precision: Literal["auto", "float32"] = "auto"
    """auto uses bfloat16 where the hardware has it, for as long as accuracy holds."""
    warm_start: str | None = None
    """Another run, whose best weights the members start from."""
    memory_gib: PositiveFloat = 4.0
    """For a split's examples. A larger split streams from the store, in another order."""
    checkpoint_seconds: NonNegativeFloat = 60.0
    """The most work that a crash can cost."""
    model: dict[str, Any]
    """`class` names the network; the other keys are its arguments."""
    task: dict[str, Any]
    """`class` names the task; the other keys are its options."""

    @field_validator(*SECTIONS)
    @classmethod
    def _names_a_class(cls, section: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(section.get("class"), str):
            raise ValueError("needs a `class`, such as my_file.py:Name")
        return section

    @classmethod
    def load(cls, name: StrPath, overrides: Mapping[str, Any]) -> Self:
        """Defaults, then a built-in recipe or a YAML file, then dotted overrides."""
        values = yamlio.read_mapping(catalog.find("recipe", name, catalog.recipes()))
        return cls._merge(_override({}, values), overrides)

    def with_overrides(self, overrides: Mapping[str, Any]) -> Self:
        return self._merge(self.model_dump(), overrides)

    @classmethod
    def _merge(cls, values: Mapping[str, Any], overrides: Mapping[str, Any]) -> Self:
        merged = _override(values, overrides)
        if strangers := [key for key in merged if key not in cls.model_fields]:
            raise UnknownKeyError(strangers[0], {key: merged[key] for key in merged if key not in strangers})
        return cls.parse(merged)


class UnknownKeyError(InputError):
    """Carries the rest of the recipe, whose task and network may have the key that was meant."""

    def __init__(self, key: str, rest: dict[str, Any]) -> None:
        super().__init__(str(unknown("key", key, Recipe.key_names())))
        self.key, self.rest = key, rest


def _override(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(overrides, Mapping):
        raise InputError(f"keys go in a dictionary, such as {{'epochs': 2}}, not {overrides!r}")
    merged = {**values, **{section: dict(values.get(section, {})) for section in SECTIONS}}
    changes: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
    for key, value in overrides.items():
        section, dot, inner = key.partition(".")
        if section not in SECTIONS:
            merged[key] = os.fspath(value) if isinstance(value, os.PathLike) else value
        elif dot or isinstance(value, Mapping | None):
            changes[section] |= {inner: value} if dot else value or {}
        else:
            raise InputError(f"{key}={value}: {key} is a group of keys; did you mean '{key}.class'?")
    for section, changed in changes.items():
        # One class's arguments mean nothing to another.
        same_class = changed.get("class") in (None, merged[section].get("class")) or not merged[section].get(
            "class"
        )
        merged[section] = merged[section] | changed if same_class else changed
    return merged
