"""Calling a user's simulator, `my_file.py:function`, so that a row depends on its seed alone."""

import inspect
import random
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hpcml.engine.shortcuts import seed_torch
from hpcml.errors import InputError, RunError, one_line
from hpcml.files import file_digest, write_atomic, write_json
from hpcml.runs import code

COPIES = ".code"
"""The folder in a store that holds the code that writes it."""
_SUPPLIED = ("rng", "seed", "row", "device")
"""The arguments that we fill in. The others are keys."""


class UserFunction:
    def __init__(self, reference: str, store: Path | None = None) -> None:
        """With a `store`, from its copies."""
        self.name = code.portable(reference)
        copies = store / COPIES if store else None
        with generators_kept("cpu"):
            # What a module draws as it loads, such as a random matrix, must be the same in each worker.
            _seed_globals(0, "cpu")
            self._function = code.load(reference, copies)
        if inspect.isclass(self._function) or not callable(self._function):
            raise InputError(f"{self.name} is not a function")
        self.files: dict[str, Path] = {}
        if file := code.source_file(reference):
            code.collect(copies / file.name if copies else file.absolute(), self.files)
        self._is_installed = not self.files
        if self._is_installed and (module := getattr(inspect.getmodule(self._function), "__file__", None)):
            self.files = {Path(module).name: Path(module)}
        self.digests = {name: file_digest(path)[:12] for name, path in self.files.items()}

        parameters = inspect.signature(self._function).parameters.values()
        named = [one for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)]
        self.takes_any_key = any(one.kind is one.VAR_KEYWORD for one in parameters)
        self._supplied = {one.name: one.name for one in named if one.name in _SUPPLIED}
        for one in named:
            if one.name == "generator" or one.annotation in (np.random.Generator, "np.random.Generator"):
                self._supplied[one.name] = "rng"
        self.keys = [one for one in named if one.name not in self._supplied]

    def copy_to(self, store: Path) -> None:
        if self._is_installed:
            return
        for name, path in self.files.items():
            copy = store / COPIES / name
            if not copy.exists() or copy.read_bytes() != path.read_bytes():
                write_atomic(copy, path.read_bytes())
        # Zarr warns of a folder that is not one of its own.
        write_json(store / COPIES / "zarr.json", {"zarr_format": 3, "node_type": "group"})

    def __call__(self, seed: int, row: int, device: str, keys: Mapping[str, Any]) -> dict[str, Any]:
        # Some generators use only 31 bits. Random seeds of that size would soon coincide, so these count up.
        row_seed = 1 + (int(np.random.SeedSequence(seed).generate_state(1)[0]) + row) % (2**31 - 1)
        _seed_globals(row_seed, device)
        values = {
            "rng": np.random.default_rng([seed, row]),
            "seed": row_seed,
            "row": row,
            "device": device,
        }
        try:
            result = self._function(**{name: values[role] for name, role in self._supplied.items()}, **keys)
        except (Exception, SystemExit) as error:
            raise RunError(
                f"{self.name} failed in row {row}{self._line(error)}: {one_line(error)}"
            ) from error
        if not isinstance(result, Mapping) or not result:
            raise RunError(
                f"{self.name} returned {result!r:.40}, not a dict of one row's arrays, "
                'such as {"x": x, "y": y}'
            )
        return dict(result)

    def _line(self, error: BaseException) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename) in self.files.values()]
        return f", at line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""


def _seed_globals(seed: int, device: str) -> None:
    """Each gets a stream of its own, though all three are Mersenne twisters."""
    random.seed(f"row {seed}")
    np.random.seed([seed, 1])
    seed_torch(seed, torch.device(device))


@contextmanager
def generators_kept(device: str) -> Iterator[None]:
    """The caller, which may be a notebook, gets its global generators back as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([] if device == "cpu" else [device]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
