"""1,000 tiny trials: the cost of a trial, the driver's memory and `status` must stay small."""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

import hpcml
from benchmarks import common
from hpcml.runs.folder import Run

PARTS = 5


def driver_bytes(command: psutil.Popen) -> int:
    with suppress(psutil.Error):
        return max((child.memory_info().rss for child in command.children()), default=0)
    return 0


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--trials", type=int, default=1000)
    count = options.parse_args().trials
    with tempfile.TemporaryDirectory() as folder:
        store = hpcml.simulate("reionization", Path(folder, "tiny.zarr"), {"samples": 16, "cells": 32}).path
        keys = f"data={store}", "epochs=9", "model.channels=2", "model.hidden=4"
        words = "sweep", common.RECIPE, *keys, "--trials", str(count), "--run", f"{folder}/run"
        command, peak = psutil.Popen([*common.HPCML, *words], stdout=subprocess.DEVNULL), 0
        while command.poll() is None:
            peak = max(peak, driver_bytes(command))
            time.sleep(0.5)
        run = Run(f"{folder}/run")
        clocks, size = sorted(trial.clock for trial in run.trials()), count // PARTS
        pace = [(clocks[first + size - 1] - clocks[first]) / (size - 1) for first in range(0, count, size)]
        status_seconds = common.time_command("status", run.path)
        pruned = [run.members(trial)[0] for trial in run.trials() if trial.state == "pruned"]
        files_each = 1 + sum(len(list(member.path.rglob("*"))) for member in pruned) / len(pruned)

    print(f"seconds for each trial, by {size}s: {' '.join(f'{seconds:.3f}' for seconds in pace)}")
    print(f"driver's peak memory: {peak / 2**20:.0f} MiB; status: {status_seconds:.2f} s")
    print(f"{len(pruned)} pruned trials left {files_each:.1f} files each")
    if pace[-1] > 1.25 * pace[0] or peak > 2**30 or status_seconds > 2:
        sys.exit("a target is missed: a flat pace, 1 GiB, or 2 s")


if __name__ == "__main__":
    main()
