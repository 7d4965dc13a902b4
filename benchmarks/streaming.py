"""Training streamed from Zarr, beside the same training with its data resident.

Both times are of whole commands. The streamed one has a budget of about a third of its training examples.
"""

import argparse
import resource
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import hpcml
from benchmarks import common
from hpcml.runs.folder import Run

TARGET = 0.9


class Case(NamedTuple):
    size: dict[str, int]
    epochs: int
    memory_gib: float


CASES = {
    "reionization/se-cnn": Case({"samples": 4000}, 40, 0.0015),
    "forest/resnet": Case({"sightlines": 16384}, 5, 0.17),
    "forest/paper": Case({"sightlines": 16384}, 5, 0.11),
}


class Result(NamedTuple):
    seconds: float
    cpu_seconds: float
    score: float


def train(recipe: str, *words: object) -> Result:
    def cpu_seconds() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    with tempfile.TemporaryDirectory() as folder:
        before = cpu_seconds()
        seconds = common.time_command("train", recipe, *words, "--run", folder)
        return Result(seconds, cpu_seconds() - before, Run(folder).members()[0].record().best_score)


def store(recipe: str) -> Path:
    """Simulated once, and kept for the next benchmark."""
    kind, size = recipe.partition("/")[0], CASES[recipe].size
    kept = Path(tempfile.gettempdir()) / f"hpcml-benchmark-{max(size.values())}.zarr"
    return hpcml.simulate(kind, kept, size).path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", choices=CASES, action="append", help="by default, all of them")
    parser.add_argument("--data", type=Path, help="by default a store is simulated")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--memory-gib", type=float)
    parser.add_argument("--cpus", type=int)
    arguments = parser.parse_args()
    problems = []
    for recipe in arguments.recipe or CASES:
        case = CASES[recipe]
        words = [f"data={arguments.data or store(recipe)}", f"epochs={arguments.epochs or case.epochs}"]
        words += ["--cpus", arguments.cpus] if arguments.cpus else []
        resident = train(recipe, *words)
        streamed = train(recipe, f"memory_gib={arguments.memory_gib or case.memory_gib}", *words)
        print(recipe)
        for name, (seconds, cpu_seconds, score) in {"resident": resident, "streamed": streamed}.items():
            print(f"  {name}{seconds:8.1f} s{cpu_seconds:8.1f} s of CPU   validation score {score:.4g}")
        ratio = resident.seconds / streamed.seconds
        print(f"  {ratio:.2f} times as fast (target {TARGET})")
        if streamed.score > 1.1 * resident.score:
            problems.append(f"{recipe} scores more than 10% worse when streamed")
        if ratio < TARGET:
            problems.append(f"{recipe} misses the target")
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
