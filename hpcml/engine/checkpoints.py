"""Checkpoints and weights: safetensors with a JSON header, so that loading runs no code."""

import json
import os
import re
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from hpcml.errors import InputError
from hpcml.files import check_format, replacing

FORMAT_VERSION = 1
KEEP = 2


class Saved(NamedTuple):
    tensors: dict[str, Tensor]
    values: dict[str, Any]


class DamagedError(InputError):
    pass


def _checksum(saved: Saved) -> int:
    checksum = zlib.crc32(json.dumps(saved.values).encode())
    for name in sorted(saved.tensors):
        checksum = zlib.crc32(saved.tensors[name].flatten().view(torch.uint8).numpy().data, checksum)
    return checksum


def _for_saving(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Contiguous and on the CPU. Of tied weights, which safetensors refuses, all but the first are copies."""
    plain, storages = {}, set()
    for name, tensor in tensors.items():
        value = tensor.detach().cpu().contiguous()
        storage = value.untyped_storage()
        shared = storage.data_ptr() in storages or storage.nbytes() != value.nbytes
        plain[name] = value.clone() if shared else value
        storages.add(storage.data_ptr())
    return plain


def write(path: Path, tensors: Mapping[str, Tensor], values: dict[str, Any]) -> None:
    plain = _for_saving(tensors)
    header = {
        "format_version": FORMAT_VERSION,
        "checksum": _checksum(Saved(plain, values)),
        "values": values,
    }
    with replacing(path) as partial:
        mode = partial.stat().st_mode
        try:
            # One key: safetensors orders several at random, and equal weights should make equal files.
            save_file(plain, partial, {"hpcml": json.dumps(header)})
        except SafetensorError as error:
            if code := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from error
            raise
        partial.chmod(mode)  # safetensors makes it private, whatever the umask.


def read(path: Path) -> Saved:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()["hpcml"])
            version = int(header["format_version"])
            saved = Saved({name: file.get_tensor(name) for name in file.keys()}, header["values"])  # noqa: SIM118
        intact = _checksum(saved) == header["checksum"]
    except (SafetensorError, ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"{path} is damaged ({error})") from None
    check_format(path, version, FORMAT_VERSION)
    if not intact:
        raise DamagedError(f"{path} is damaged (its checksum does not match)")
    return saved


def _newest_first(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.safetensors"), reverse=True)


def add(folder: Path, step: int, tensors: Mapping[str, Tensor], values: dict[str, Any]) -> None:
    write(folder / f"step-{step:012d}.safetensors", tensors, values)
    for old in _newest_first(folder)[KEEP:]:
        old.unlink()


def latest(folder: Path, note: Callable[[str], None]) -> Saved | None:
    """The newest whole checkpoint. Damaged ones are set aside, so that they never displace a good one."""
    for path in _newest_first(folder):
        try:
            return read(path)
        except DamagedError:
            path.replace(path.with_suffix(".damaged"))
            earlier = "the checkpoint before it" if _newest_first(folder) else "the start"
            note(f"the checkpoint {path.name} was damaged: fell back to {earlier}")
    return None
