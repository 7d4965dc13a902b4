"""The built-in recipes."""

from collections.abc import Iterator, Mapping
from typing import Any

from hpcml.files import StrPath
from hpcml.options import Options
from hpcml.runs import catalog, yamlio
from hpcml.runs.recipe import Recipe


def recipes() -> dict[str, str]:
    """Each name, with what it is."""
    return {name: catalog.summary(path) for name, path in catalog.recipes().items()}


def recipe(name: StrPath) -> str:
    """A recipe as YAML, with every key and what it means."""
    from hpcml.engine.assembly import Assembly

    assembly = Assembly.load(name, {})
    return "\n".join(_commented(assembly.recipe.model_dump(mode="json"), Recipe, assembly.key_types)) + "\n"


def _commented(
    values: Mapping[str, Any], keys: type[Options], sections: Mapping[str, type[Options]], indent: str = ""
) -> Iterator[str]:
    for key, value in values.items():
        field = keys.model_fields.get(key)
        line = indent + (
            f"{key}:" if key in sections else yamlio.dump({key: value}, inline=True).strip()[1:-1]
        )
        yield f"{line:28}  # {' '.join(field.description.split())}" if field and field.description else line
        if key in sections:
            yield from _commented(value, sections[key], {}, "  ")
