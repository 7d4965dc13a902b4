"""The plain loop on Ray, with a CPU for each task or trial, and a tenth of the GPU if there is one.

One CPU is faster than the two of Ray Tune's tutorial. Times include starting Ray, but not Python or the data.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

import ray
import torch
from ray import tune

from benchmarks.baselines import plain
from benchmarks.common import DEVICE, Result
from hpcml.cluster import ray_settings
from hpcml.runs.folder import Run
from hpcml.runs.profile import Profile

GPU_SHARE = 0.1 * (DEVICE == "cuda")


def side_by_side(run: Run, data: plain.Data) -> float:
    """The mean of the members' best scores."""
    task = ray.remote(num_cpus=1, num_gpus=GPU_SHARE)(plain.best_score)
    schema, shared = run.record.data_schema, ray.put(data)
    return fmean(ray.get([task.remote(recipe, schema, shared) for recipe in plain.member_recipes(run)]))


def trial(config: dict[str, Any], run: Run, data: plain.Data) -> None:
    recipe = run.recipe.with_overrides(config["trial"]["values"])
    training = plain.Training(recipe, run.record.data_schema, data)
    for score in islice(training.epochs(), config["trial"]["epochs"]):
        with tempfile.TemporaryDirectory() as folder:
            state = training.model.state_dict(), training.optimizer.state_dict()
            torch.save(state, Path(folder) / "checkpoint.pt")
            tune.report({"mse": score}, checkpoint=tune.Checkpoint.from_directory(folder))


def tutorial_sweep(run: Run, data: plain.Data) -> float:
    """The best score of the run's own trials, each stopped where hpcml's pruning stopped it."""
    trials = [{"values": one.values, "epochs": one.epoch} for one in run.trials() if one.state != "failed"]
    results = tune.Tuner(
        tune.with_resources(tune.with_parameters(trial, run=run, data=data), {"cpu": 1, "gpu": GPU_SHARE}),
        param_space={"trial": tune.grid_search(trials)},
        run_config=tune.RunConfig(storage_path=os.environ[ray_settings.PRIVATE_FOLDER], verbose=0),
    ).fit()
    return min(result.metrics_dataframe["mse"].min() for result in results)


def measure(name: Literal["side_by_side", "tutorial_sweep"], run: Run) -> Result:
    """In a process whose environment keeps Ray off the network."""
    with tempfile.TemporaryDirectory(dir="/tmp") as private:  # Ray's socket paths must be short.
        environment = ray_settings.private_environment(Path(private), Profile())
        stock = {key: value for key, value in environment.items() if not key.startswith("TUNE_")}
        command = [sys.executable, "-m", __name__, name, run.path]
        done = subprocess.run(command, env=stock, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        return Result(*json.loads(Path(private, "result.json").read_text()))


def main() -> None:
    private, run = os.environ[ray_settings.PRIVATE_FOLDER], Run(sys.argv[2])
    data, started = plain.load(run), time.perf_counter()
    ray.init(address="local", include_dashboard=False, _temp_dir=private)
    score = globals()[sys.argv[1]](run, data)
    Path(private, "result.json").write_text(json.dumps([time.perf_counter() - started, score]))


if __name__ == "__main__":
    main()
