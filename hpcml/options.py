"""Validated `key=value` settings: the base of recipes, task options, simulator keys and profiles."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hpcml.errors import InputError, unknown


class Options(BaseModel):
    """Subclass with typed fields. The docstring under a field is the help that users see for that key."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def key_names(cls, prefix: str = "") -> list[str]:
        return [prefix + (field.alias or name) for name, field in cls.model_fields.items()]

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "", other_keys: Iterable[str] = ()) -> Self:
        """Validate `values`, or raise a one-line InputError. A misspelling may be of one of `other_keys`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A misspelt key is the cause of the "missing" error that comes with it.
            first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        message = first["msg"].removeprefix("Value error, ")
        if not first["loc"]:
            raise InputError(message)
        key = prefix + str(first["loc"][0])
        if first["type"] == "extra_forbidden":
            raise unknown("key", key, [*cls.key_names(prefix), *other_keys])
        if first["type"] == "missing" and len(first["loc"]) == 1:
            raise InputError(f"the key {key!r} is required")
        raise InputError(f"{key}={first['input']!r:.80}: {message[0].lower()}{message[1:]}")


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested mappings as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat


def difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    """Such as `lr: 0.001 -> 0.01`, and empty if there is none."""
    before, after = flatten(old), flatten(new)
    changed = [key for key in before | after if before.get(key) != after.get(key)]
    return "; ".join(f"{key}: {before.get(key)} -> {after.get(key)}" for key in changed)
