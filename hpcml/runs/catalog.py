"""Finding recipes, search spaces and profiles by name."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from hpcml import plugins
from hpcml.errors import InputError, unknown
from hpcml.files import StrPath
from hpcml.runs.provenance import PACKAGE_FOLDER


def yaml_files(folder: Path, prefix: str = "") -> dict[str, Path]:
    paths = sorted(folder.rglob("*.yaml"))
    return {prefix + path.relative_to(folder).with_suffix("").as_posix(): path for path in paths}


def shipped(folder: str) -> dict[str, Path]:
    """A wheel has the folder inside the package, and a checkout has it beside."""
    inside = PACKAGE_FOLDER / folder
    return yaml_files(inside if inside.is_dir() else PACKAGE_FOLDER.with_name(folder))


def recipes() -> dict[str, Path]:
    found: dict[str, Path] = {}
    for name, point in sorted(plugins.registered("recipe").items()):
        found |= yaml_files(Path(str(files(point.module))), "" if name == "hpcml" else f"{name}/")
    return found


def find(what: str, name: StrPath, known: Mapping[str, Path]) -> Path:
    """The file that `name` stands for, which may be a path itself."""
    if isinstance(name, str) and name in known:
        return known[name]
    path = Path(name).expanduser()
    if path.is_file():
        return path
    if path.suffix in (".yaml", ".yml"):
        raise InputError(f"there is no {what} file {str(path)!r}")
    raise unknown(what, str(name), known)


def summary(path: Path) -> str:
    """The comment on a file's first line."""
    first = path.read_text(encoding="utf-8-sig").partition("\n")[0]
    return first.removeprefix("#").strip() if first.startswith("#") else ""
