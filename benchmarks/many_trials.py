"""1,000 tiny trials: the cost of a trial, memory and `status` must stay small."""

import argparse
from pathlib import Path

import hpcml
from benchmarks import common
from hpcml.runs.folder import Run

PARTS = 5


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--trials", type=int, default=1000)
    count = options.parse_args().trials
    with common.scratch() as folder:
        store = hpcml.simulate("reionization", Path(folder, "tiny.zarr"), {"samples": 16, "cells": 32}).path
        keys = f"data={store}", "epochs=9", "model.channels=2", "model.hidden=4"
        words = "sweep", common.SE_CNN, *keys, "--trials", str(count), "--run", f"{folder}/run"
        _, peak_mib = common.watch_command(*words)
        run = Run(f"{folder}/run")
        clocks, size = sorted(trial.clock for trial in run.trials()), count // PARTS
        pace = [(clocks[first + size - 1] - clocks[first]) / (size - 1) for first in range(0, count, size)]
        status_seconds = common.time_command("status", run.path)
        pruned = [run.members(trial)[0] for trial in run.trials() if trial.state == "pruned"]
        files_each = 1 + sum(len(list(member.path.rglob("*"))) for member in pruned) / len(pruned)

    print(f"seconds for each trial, by {size}s: {' '.join(f'{seconds:.3f}' for seconds in pace)}")
    print(f"largest process: {peak_mib:.0f} MiB; status: {status_seconds:.2f} s")
    print(f"{len(pruned)} pruned trials left {files_each:.1f} files each")
    verdicts = common.Verdicts()
    verdicts.require(pace[-1] <= 1.25 * pace[0], "trials get slower")
    verdicts.require(peak_mib <= 1024 or common.DEVICE == "cuda", "a process takes over 1 GiB")
    verdicts.require(status_seconds <= 2, "status takes over 2 s")
    verdicts.finish()


if __name__ == "__main__":
    main()
