"""The stores, the clock and the verdicts that the benchmarks share."""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil
import torch

import hpcml

SE_CNN = "reionization/se-cnn"
HPCML = [sys.executable, "-m", "hpcml"]
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_SCORE_MARGIN = 1.1
"""Seeds differ by less."""
_WATCH_SECONDS = 0.1


class Result(NamedTuple):
    seconds: float
    score: float
    """On the validation split; lower is better."""


class Verdicts:
    """Prints each comparison as it comes, and fails at the end if any was missed."""

    def __init__(self) -> None:
        self._misses: list[str] = []

    def require(self, met: bool, miss: str) -> None:
        if not met:
            self._misses.append(miss)

    def compare(self, name: str, ours: Result, theirs: Result, *, cpu: float, gpu: float) -> None:
        """Speed counts only at the same accuracy. `cpu` and `gpu` are the targets."""
        ratio, target = theirs.seconds / ours.seconds, gpu if DEVICE == "cuda" else cpu
        print(
            f"{name}: {ours.seconds:.1f} s against {theirs.seconds:.1f} s, {ratio:.2f}× (target {target:g}×);"
            f" validation score {ours.score:.4g} against {theirs.score:.4g}",
            flush=True,
        )
        self.require(ratio >= target, f"{name}: the target is missed")
        better, worse = sorted([ours.score, theirs.score])
        self.require(worse <= _SCORE_MARGIN * better, f"{name}: the scores differ by over 10%")

    def finish(self) -> None:
        sys.exit("\n".join(self._misses) or None)


def epochs(description: str | None, default: int) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--epochs", type=int, default=default)
    return parser.parse_args().epochs


def store(kind: str, **keys: int) -> Path:
    """Simulated once, by default at the paper's size, and kept in HPCML_BENCHMARK_STORES."""
    folder = Path(os.environ.get("HPCML_BENCHMARK_STORES", Path.home() / ".cache" / "hpcml-benchmarks"))
    return hpcml.simulate(kind, folder / ("-".join([kind, *map(str, keys.values())]) + ".zarr"), keys).path


def scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="hpcml-benchmark-")


def time_call(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    started = clock()
    work()
    return clock() - started


def time_command(*words: object) -> float:
    """Seconds for the whole command, from the interpreter's start to the last file written."""
    return time_call(
        partial(subprocess.run, [*HPCML, *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    )


def watch_command(*words: object) -> tuple[float, float]:
    """Its seconds, and the peak MiB of its largest process. Watching costs a little time."""
    peak, ended = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not ended.wait(_WATCH_SECONDS):
            with suppress(psutil.Error):
                peak = max(
                    [peak, *(one.memory_info().rss for one in psutil.Process().children(recursive=True))]
                )

    threading.Thread(target=watch, daemon=True).start()
    try:
        return time_command(*words), peak / 2**20
    finally:
        ended.set()
