"""Users' own classes, named as `my_file.py:Name` or `package.module:Name`."""

import ast
import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from hpcml.errors import InputError, one_line, unknown
from hpcml.files import file_digest, json_digest
from hpcml.runs.recipe import SECTIONS, Recipe


def source_file(reference: str) -> Path | None:
    location = reference.rpartition(":")[0]
    return Path(location).expanduser() if location.endswith(".py") else None


def absolute(reference: str) -> str:
    file = source_file(reference)
    return f"{file.absolute()}:{reference.rpartition(':')[2]}" if file else reference


def portable(reference: str) -> str:
    """The same wherever the file lies."""
    return Path(reference).name if source_file(reference) else reference


def user_files(recipe: Recipe) -> dict[str, Path]:
    """The files that a recipe names and the modules and packages beside them that they import."""
    found: dict[str, Path] = {}
    for section in SECTIONS:
        if file := source_file(getattr(recipe, section)["class"]):
            collect(file, found)
    return found


def collect(file: Path, found: dict[str, Path], root: Path | None = None) -> None:
    root = root or file.parent
    name = file.relative_to(root).as_posix()
    if name in found:
        if found[name] != file:
            raise InputError(f"{file} and {found[name]} share a name: rename one")
        return
    try:
        tree = ast.parse(file.read_bytes(), file)
    except (OSError, SyntaxError) as error:
        raise InputError(f"cannot load {file}: {one_line(error)}") from None
    found[name] = file
    modules = [
        node.module or "" for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and not node.level
    ]
    modules += [alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names]
    for top in sorted({module.partition(".")[0] for module in modules} - {"hpcml"}):
        for neighbour in sorted([*root.glob(f"{top}.py"), *root.glob(f"{top}/**/*.py")]):
            collect(neighbour, found, root)


def load(reference: str, copies: Path | None) -> Any:
    """Import what `reference` names, from a run's own copies of the files if it has them."""
    location, _, name = reference.rpartition(":")
    try:
        if file := source_file(reference):
            file = copies / file.name if copies else file.absolute()
            files: dict[str, Path] = {}
            collect(file, files)
            neighbours = frozenset(Path(name).parts[0].removesuffix(".py") for name in files)
            module = _import_file(
                file, json_digest([file_digest(path) for path in files.values()]), neighbours
            )
        else:
            module = importlib.import_module(location)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot import {location}: {one_line(error)}") from error
    if not hasattr(module, name):
        raise unknown(f"name in {location}", name, vars(module))
    return getattr(module, name)


@cache
def _import_file(file: Path, version: str, neighbours: frozenset[str]) -> ModuleType:
    """Under a name of its own, so that two runs with different versions of a file can be open at once."""
    spec = importlib.util.spec_from_file_location(f"{file.stem}_{version}", file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    known = {*sys.modules, spec.name}
    sys.modules[spec.name] = module
    sys.path.insert(0, str(file.parent))
    # Cached bytecode goes by size and whole seconds, so it can hide a quick edit.
    cached_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        spec.loader.exec_module(module)
    finally:
        sys.dont_write_bytecode = cached_bytecode
        sys.path.remove(str(file.parent))
        for name in set(sys.modules) - known:
            if name.partition(".")[0] in neighbours:
                del sys.modules[name]
    return module
