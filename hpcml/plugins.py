"""Entry points, through which the built-in sciences and users' packages plug in alike."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from hpcml.errors import unknown


@cache
def registered(kind: str) -> dict[str, EntryPoint]:
    """`kind` is `simulation`, `task`, `recipe`, `importer` or `paper`."""
    return {point.name: point for point in entry_points(group=f"hpcml.{kind}s")}


def load(kind: str, name: str) -> Any:
    points = registered(kind)
    if name not in points:
        raise unknown(kind, name, points)
    return points[name].load()
