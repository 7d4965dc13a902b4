"""A 32-trial SE-CNN sweep, beside the same trials written as in Ray Tune's PyTorch tutorial.

The baseline is a function that reports and checkpoints in every epoch. It gets hpcml's own trials, and stops
each where hpcml's pruning did, so both train the same number of steps. Each trial has one CPU, which is
faster than the tutorial's two. Both times include starting Ray; only hpcml's includes Python and the store.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

import torch

from benchmarks import common, plain
from hpcml.cluster import ray_settings
from hpcml.runs.folder import Run
from hpcml.runs.profile import Profile

TRIALS = 32


def trial(config: dict[str, Any], run: Run, data: plain.Data) -> None:
    from ray import tune

    epochs = plain.train(run.recipe.with_overrides(config["trial"]["values"]), run.record.data_schema, data)
    for score, model, optimizer in islice(epochs, config["trial"]["epochs"]):
        with tempfile.TemporaryDirectory() as folder:
            torch.save((model.state_dict(), optimizer.state_dict()), Path(folder) / "checkpoint.pt")
            tune.report({"mse": score}, checkpoint=tune.Checkpoint.from_directory(folder))


def baseline(run: Run) -> None:
    """Only in the environment that `main` sets up, which keeps Ray off the network."""
    import ray
    from ray import tune

    data, private = plain.load(run), os.environ[ray_settings.PRIVATE_FOLDER]
    trials = [{"values": one.values, "epochs": one.epoch} for one in run.trials() if one.state != "failed"]
    started = time.perf_counter()
    ray.init(address="local", include_dashboard=False, _temp_dir=private)
    results = tune.Tuner(
        tune.with_resources(
            tune.with_parameters(trial, run=run, data=data),
            {"cpu": 1, "gpu": 0.1 * torch.cuda.is_available()},
        ),
        param_space={"trial": tune.grid_search(trials)},
        run_config=tune.RunConfig(storage_path=private, verbose=0),
    ).fit()
    seconds = time.perf_counter() - started
    best = min(result.metrics_dataframe["mse"].min() for result in results)
    (run.path / "baseline.json").write_text(json.dumps([seconds, best]))


def main() -> None:
    arguments = common.parser(__doc__, epochs=40).parse_args()
    keys = f"data={common.store(arguments)}", f"epochs={arguments.epochs}"
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory(dir="/tmp") as private:
        seconds = common.time_command("sweep", common.RECIPE, *keys, "--trials", TRIALS, "--run", folder)
        run = Run(folder)
        print(f"{TRIALS} trials, {sum(trial.epoch for trial in run.trials())} epochs in all")
        environment = ray_settings.private_environment(Path(private), Profile())
        stock = {name: value for name, value in environment.items() if not name.startswith("TUNE_")}
        code = "import sys; from benchmarks.sweep import Run, baseline; baseline(Run(sys.argv[1]))"
        done = subprocess.run([sys.executable, "-c", code, folder], env=stock, capture_output=True, text=True)
        if done.returncode:
            sys.exit(done.stderr)
        theirs = json.loads((run.path / "baseline.json").read_text())
        common.compare("Ray Tune", (seconds, run.winner().score), theirs, target=2)


if __name__ == "__main__":
    main()
