"""Files that exist whole or not at all."""

import errno
import hashlib
import json
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hpcml.errors import InputError, JobError

StrPath = str | os.PathLike[str]


def as_paths(given: StrPath | Iterable[StrPath]) -> list[Path]:
    return [Path(one).expanduser() for one in ([given] if isinstance(given, str | os.PathLike) else given)]


@contextmanager
def full_disk_named(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise JobError(
            f"no space left for {path}. What was saved before is whole: free some and repeat the command"
        ) from error


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[Path]:
    """An empty file to fill. After a crash or a full disk, `path` holds either the old content or the new."""
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    with full_disk_named(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.touch(mode, exist_ok=False)
            yield partial
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_atomic(path: Path, content: bytes | str, mode: int = 0o666) -> None:
    with replacing(path, mode) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def remove_partial_files(folder: Path) -> None:
    """Drop what killed writers left. Only the folder's owner may call this."""
    for path in (*folder.rglob(".*.partial"), *folder.rglob(".tmp??????")):  # The second are safetensors'.
        path.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_atomic(path, json.dumps(value, indent=1) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def json_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def check_format(path: Path, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(f"{path} has format version {found}, from a newer hpcml: upgrade to open it")
