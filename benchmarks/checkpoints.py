"""The share of training time that goes to checkpoints, curves, status files and the log, from a profile.

It includes the save at the end, so a run shorter than a few checkpoint intervals overstates it.
"""

import argparse
import cProfile
import pstats
import sys
import tempfile
import time
from collections.abc import Callable

import hpcml
from hpcml.engine.journal import Journal
from hpcml.engine.pack import Pack

TARGET = 0.03


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("data")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--checkpoint-seconds", type=float, default=60)
    parser.add_argument(
        "--cpu-time", action="store_true", help="on a busy machine; blind to waits for the disk"
    )
    arguments = parser.parse_args()
    keys = {key: getattr(arguments, key) for key in ("data", "epochs", "checkpoint_seconds")}
    profile = cProfile.Profile(time.process_time) if arguments.cpu_time else cProfile.Profile()
    with tempfile.TemporaryDirectory() as folder, profile:
        hpcml.train(arguments.recipe, keys, run=folder)  # One member trains in this very process.
    stats = pstats.Stats(profile).stats

    def called(function: Callable, by: str | None = None) -> tuple[int, float]:
        """How often, and for how many seconds in all."""
        code = function.__code__
        *own, callers = stats[code.co_filename, code.co_firstlineno, code.co_name]
        entries = [entry for (_, _, name), entry in callers.items() if name == by] if by else [own]
        return sum(entry[0] for entry in entries), sum(entry[3] for entry in entries)

    total = called(Pack._train_together)[1]
    saves, reports = called(Journal.save), called(Journal.report, by=Pack._member_steps.__name__)
    for name, (calls, seconds) in {"checkpoints": saves, "status reports": reports}.items():
        print(f"{calls:5} {name:16}{seconds:8.2f} s")
    share = (saves[1] + reports[1]) / total
    print(f"{share:.2%} of {total:.0f} s of training (target under {TARGET:.0%})")
    if share >= TARGET:
        sys.exit("the target is missed")


if __name__ == "__main__":
    main()
