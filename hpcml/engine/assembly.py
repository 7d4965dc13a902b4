"""From a recipe's names to a task and its model."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_type_hints

import torch
from pydantic import ConfigDict, create_model
from torch import nn

from hpcml import plugins
from hpcml.engine.draws import derive_seed
from hpcml.engine.task import Task
from hpcml.errors import InputError, unknown
from hpcml.files import StrPath
from hpcml.options import Options
from hpcml.runs import code
from hpcml.runs.recipe import Recipe, UnknownKeyError
from hpcml.stores.schema import Schema


class Assembly:
    """A recipe whose classes are found and whose keys are all checked and filled in."""

    def __init__(self, recipe: Recipe, code_copies: Path | None = None) -> None:
        task_name, network_name = recipe.task["class"], recipe.model["class"]
        for name in (task_name, network_name):
            if name.endswith(".py"):
                raise InputError(f"name the class in {name} too, as in {name}:MyClass")
        self.task_type = (
            code.load(task_name, code_copies) if ":" in task_name else plugins.load("task", task_name)
        )
        if not (isinstance(self.task_type, type) and issubclass(self.task_type, Task)):
            raise InputError(f"task.class={task_name} is not a subclass of hpcml.Task")
        if ":" in network_name:
            self.network = code.load(network_name, code_copies)
        elif network_name in self.task_type.networks:
            self.network = self.task_type.networks[network_name]
        else:
            raise unknown("network", network_name, self.task_type.networks)

        self.key_types: dict[str, type[Options]] = {
            "model": _arguments_of(self.network),
            "task": self.task_type.options_type,
        }
        self.key_names = Recipe.key_names()
        for section, key_type in self.key_types.items():
            self.key_names += [f"{section}.class", *key_type.key_names(f"{section}.")]
        self.arguments, self.options = self._parse(recipe, "model"), self._parse(recipe, "task")
        self.recipe = recipe.model_copy(
            update={
                "model": {"class": code.absolute(network_name), **_plain(self.arguments)},
                "task": {"class": code.absolute(task_name), **_plain(self.options)},
            }
        )
        if recipe.dropout and "dropout" not in inspect.signature(self.network).parameters:
            raise InputError(
                f"dropout={recipe.dropout} does nothing: {network_name} has no such argument. Set dropout=0"
            )

    @classmethod
    def load(cls, name: StrPath, overrides: Mapping[str, Any]) -> "Assembly":
        try:
            return cls(Recipe.load(name, overrides))
        except UnknownKeyError as error:
            rest = Recipe.parse({"data": "", **error.rest})
            raise unknown("key", error.key, cls(rest).key_names) from None

    def _parse(self, recipe: Recipe, section: str) -> Options:
        values = {key: value for key, value in getattr(recipe, section).items() if key != "class"}
        return self.key_types[section].parse(values, f"{section}.", self.key_names)

    def task(self, schema: Schema) -> Task:
        task = self.task_type(self.options, schema)
        for name in task.arrays:
            if name not in schema.arrays:
                raise InputError(
                    f"the task {self.recipe.task['class']} needs an array {name!r}, "
                    f"but this {schema.kind} store has {', '.join(schema.arrays)}"
                )
        return task

    def model(self, task: Task) -> nn.Module:
        """A new model on the CPU, so that its weights depend on the seed and not on the device."""
        parameters = inspect.signature(self.network).parameters
        given = {name: value for name, value in self.arguments if value is not _FROM_TASK}

        def network(**facts: Any) -> nn.Module:
            facts["dropout"] = self.recipe.dropout
            arguments = {name: value for name, value in facts.items() if name in parameters} | given
            try:
                inspect.signature(self.network).bind(**arguments)
            except TypeError as error:
                raise InputError(f"{self.recipe.model['class']}: {error}; give it under `model.`") from None
            return self.network(**arguments)

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive_seed("weights", self.recipe.seed))
            return task.build_model(network)


_FROM_TASK = inspect.Parameter.empty
"""Stands for an argument that has no default and no key, which the task may yet supply."""


def _plain(options: Options) -> dict[str, Any]:
    return options.model_dump(mode="json", exclude={name for name, value in options if value is _FROM_TASK})


@cache
def _arguments_of(network: Callable[..., nn.Module]) -> type[Options]:
    """The keys under `model.`: those of the network's arguments that YAML can express."""
    constructor = network.__init__ if inspect.isclass(network) else network
    try:
        hints = get_type_hints(constructor, include_extras=True)
    except NameError:  # A name that is imported for type checkers alone.
        hints = {}
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(network).parameters.items():
        default = parameter.default
        plain = default is _FROM_TASK or isinstance(default, int | float | str | tuple | list | None)
        if (
            plain
            and name != "dropout"
            and parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        ):
            fields[name] = (hints.get(name, Any), default)
    return create_model("Arguments", __base__=_Arguments, **fields)


class _Arguments(Options):
    model_config = ConfigDict(
        arbitrary_types_allowed=True, use_attribute_docstrings=False, protected_namespaces=()
    )
