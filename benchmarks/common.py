"""The store, the command and the clock that the benchmarks share."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hpcml

RECIPE = "reionization/se-cnn"
HPCML = [sys.executable, "-m", "hpcml"]


def parser(description: str | None, epochs: int) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", type=Path, help="a reionization store; by default one is simulated")
    options.add_argument("--samples", type=int, default=4000, help="the size of that default store")
    options.add_argument("--epochs", type=int, default=epochs)
    return options


def store(arguments: argparse.Namespace) -> Path:
    """Simulated once, and kept for the next benchmark."""
    kept = Path(tempfile.gettempdir()) / f"hpcml-benchmark-{arguments.samples}.zarr"
    return arguments.data or hpcml.simulate("reionization", kept, {"samples": arguments.samples}).path


def time_command(*words: object) -> float:
    """Seconds for the whole command, from the interpreter's start to the last file written."""
    started = time.perf_counter()
    subprocess.run([*HPCML, *map(str, words)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def compare(
    name: str, ours: tuple[float, float], theirs: tuple[float, float], target: float, score: str = "MSE"
) -> None:
    """Each pair is (seconds, validation score). Speed counts only at the same accuracy."""
    print(f"{'hpcml':16}{ours[0]:8.1f} s   validation {score} {ours[1]:.3e}")
    print(f"{name:16}{theirs[0]:8.1f} s   validation {score} {theirs[1]:.3e}")
    ratio = theirs[0] / ours[0]
    print(f"{ratio:.2f} times as fast (target {target:g})")
    if ours[1] > 1.1 * theirs[1]:
        sys.exit("hpcml's score is more than 10% worse")
    if ratio < target:
        sys.exit("the target is missed")
