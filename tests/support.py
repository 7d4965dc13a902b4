"""What tests in several folders share."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import hpcml
from hpcml.runs import yamlio
from hpcml.runs.folder import Run
from hpcml.stores.schema import ArraySpec
from hpcml.stores.simulation import Simulation, SimulationOptions
from hpcml.stores.writer import StoreWriter, describe

ROOT = Path(__file__).parents[1]
TOY = Path(__file__).with_name("toy.py")
HPCML = [sys.executable, "-m", "hpcml"]


class ToySimulation(Simulation):
    """203 training rows, which no batch or team divides evenly."""

    options_type = SimulationOptions
    rows, shard_rows = 300, 64
    arrays = {
        "x": ArraySpec(shape=(4,), unit="m", description="inputs"),
        "y": ArraySpec(shape=(), unit="s", description="target"),
    }

    def splits(self):
        return {"train": np.arange(203), "validation": np.arange(203, 256), "test": np.arange(256, 300)}

    def generate(self, start, stop, device="cpu"):
        x = np.random.default_rng([self.options.seed, start]).normal(size=(stop - start, 4))
        return {"x": x, "y": np.sin(x[:, 0]) + 0.5 * x[:, 1]}


def begin_store(path, simulation):
    return StoreWriter.create(path, describe("toy", simulation), simulation.splits())


def make_store(path, simulation=None):
    simulation = simulation or ToySimulation(SimulationOptions())
    writer = begin_store(path, simulation)
    writer.discard_damage(simulation.splits())
    for shard in writer.missing_shards():
        writer.write_shard(shard, simulation.generate)
    writer.finish()
    return path


def write_yaml(path, **values):
    path.write_text(yamlio.dump(values))
    return path


def toy_recipe(path, store):
    settings = {"epochs": 6, "batch_size": 25, "lr": 0.02, "dropout": 0.1, "checkpoint_seconds": 0.2}
    return write_yaml(path, data=str(store), **settings, model={"class": "net"}, task={"class": f"{TOY}:Toy"})


def cli(*words, expect=0, **options):
    done = subprocess.run([*HPCML, *map(str, words)], capture_output=True, text=True, timeout=400, **options)
    assert done.returncode == expect, done.stdout + done.stderr
    return done


def start_cli(*words):
    return subprocess.Popen(
        [*HPCML, *map(str, words)], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value


def saved_steps(run):
    members = Run(run).all_members() if Run.exists(Path(run)) else []
    return sum(member.record().saved_steps for member in members)


def wait_for_more_saved(run):
    before = saved_steps(run)
    wait_until(lambda: saved_steps(run) > before)


def results(run):
    """The bytes of each member's best weights and of its learning curve."""
    members = Run(run).final_members()
    return {member.name: (member.weights.read_bytes(), member.metrics.read_bytes()) for member in members}


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def processes_in(folder):
    """The live processes that work in `folder`. Each test has its own, and all that it starts inherit it."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and Path(process.cwd()) == folder:
                found.append(process)
    return found


def kill_one(folder, name):
    wait_until(lambda: [process for process in processes_in(folder) if name in title(process)])[0].kill()


def title(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def small_store(recipe, folder, on):
    """One that suits a built-in recipe, and the keys that train on it in a moment."""
    kind = "forest" if recipe.startswith("forest/") else "reionization"
    size = {"sightlines": 64} if kind == "forest" else {"samples": 32, "cells": 32}
    keys = {"data": hpcml.simulate(kind, folder / f"{kind}.zarr", size, on=on).path}
    arrays = {} if "/" in recipe else {"task.x": "power", "task.y": "neutral_fraction"}
    return keys | arrays
