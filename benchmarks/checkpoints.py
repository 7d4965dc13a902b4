"""The share of training time that goes to checkpoints, curves, status files and the log.

Each recipe has its own length and checkpoint interval. The save at the end counts.
"""

import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import hpcml
from benchmarks import common
from hpcml.engine.journal import Journal
from hpcml.runs.folder import Run

TARGET = 0.03
RECIPES = common.SE_CNN, "forest/paper"
"""The smallest checkpoints of the papers' models, and the largest."""


class Stopwatch:
    """Sums the time in the functions that it wraps, which may call each other."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def wrap(self, function: Callable[..., None]) -> Callable[..., None]:
        def timed(*arguments: Any) -> None:
            before, started = self.seconds, time.perf_counter()
            function(*arguments)
            self.seconds = before + time.perf_counter() - started

        return timed


def main() -> None:
    verdicts = common.Verdicts()
    for recipe in RECIPES:
        keys, watch = {"data": common.store(recipe.partition("/")[0])}, Stopwatch()
        timed = {name: watch.wrap(getattr(Journal, name)) for name in ("begin", "report", "save")}
        with common.scratch() as folder, patch.multiple(Journal, **timed):
            hpcml.train(recipe, keys, run=folder)  # One member trains in this very process.
            total = Run(folder).members()[0].record().seconds + watch.seconds
        share = watch.seconds / total
        print(f"{recipe}: {watch.seconds:.2f} of {total:.0f} s, {share:.1%} (target under {TARGET:.0%})")
        verdicts.require(0 < share < TARGET, f"{recipe}: the target is missed")
    verdicts.finish()


if __name__ == "__main__":
    main()
