"""YAML as people type it: `1e-3` is a number, `1:00:00` and `no` are text, and a repeated key is an error."""

import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import yaml

from hpcml.errors import InputError

MAX_BYTES = 2**18
MAX_DEPTH = 16

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,40})",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?|[-+]?\.inf",
}


class _Loader(yaml.SafeLoader):
    """The scalars of YAML 1.2, where PyYAML has those of 1.1."""

    yaml_implicit_resolvers = {
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{form})$")) for tag, form in _SCALARS.items()]
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.value in seen:
                raise yaml.MarkedYAMLError(
                    problem="a key is repeated or is no name", problem_mark=key.start_mark
                )
            seen.add(key.value)
        return {key.value: self.construct_object(value, deep=True) for key, value in node.value}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# So that text such as "1e3" is quoted.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"(?:{_SCALARS['float']})$"), None)


def parse(text: str, source: str) -> Any:
    try:
        depth = 0
        for event in yaml.parse(text, _Loader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise InputError(f"{source} is nested more than {MAX_DEPTH} deep")
            if isinstance(event, yaml.AliasEvent):  # A few lines of them expand to gigabytes.
                raise InputError(f"{source} has the alias *{event.anchor}: write the value out")
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " (there is a non-breaking space in it)" if "\xa0" in text else ""
        raise InputError(f"{source}{line}: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: {error}") from None


def read_mapping(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the {MAX_BYTES // 1024} KiB that a YAML file may be")
        values = parse(path.read_text(encoding="utf-8-sig"), str(path))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `key: value` lines")
    return values


def dump(values: Any, inline: bool = False) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, default_flow_style=inline, width=10**6)


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    """Command-line `key=value` words. Numbers, booleans, null and [lists] are typed; the rest is text."""
    overrides = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not key:
            raise InputError(f"{word!r} is not of the form key=value, such as data=my.zarr")
        typed = text.startswith(("[", "{")) or any(re.fullmatch(form, text) for form in _SCALARS.values())
        overrides[key] = parse(text, word) if typed and key != "data" else text
    return overrides
