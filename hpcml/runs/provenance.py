"""Which code, on which machine."""

import platform
import socket
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hpcml.files import file_digest, json_digest

_PACKAGES = ("torch", "numpy", "zarr", "ray", "optuna", "submitit")
PACKAGE_FOLDER = Path(__file__).parents[1]


def provenance() -> dict[str, Any]:
    source = json_digest([file_digest(path) for path in sorted(PACKAGE_FOLDER.rglob("*.py"))])
    versions = {"hpcml": f"{version('hpcml')}+{source[:8]}", "python": platform.python_version()}
    return {
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "host": socket.gethostname(),
        "versions": versions | {name: version(name) for name in _PACKAGES},
    }
