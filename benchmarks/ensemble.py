"""A ten-seed SE-CNN ensemble, beside plain PyTorch, Lightning, and Ray running the seeds side by side.

The first two train seed after seed, with all threads. Only hpcml's time includes starting Python and reading
the store. `--timed-seeds` saves GPU hours: those two train only that many, and their times are scaled up.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from statistics import fmean

from benchmarks import common
from benchmarks.baselines import lightning, on_ray, plain
from benchmarks.common import Result
from hpcml.runs.folder import Run

SEEDS = 10
EPOCHS = {"cpu": 10, "cuda": 40}
"""Enough for the baselines to take minutes."""


def seed_after_seed(best_score: Callable[..., float], run: Run, seeds: int) -> Result:
    data, schema, recipes = plain.load(run), run.record.data_schema, plain.member_recipes(run)[:seeds]
    if seeds < SEEDS:  # A cost that is paid once must not be scaled.
        best_score(recipes[0].with_overrides({"epochs": 1}), schema, data)
    started = time.perf_counter()
    scores = [best_score(recipe, schema, data) for recipe in recipes]
    return Result((time.perf_counter() - started) * SEEDS / seeds, fmean(scores))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=EPOCHS[common.DEVICE])
    parser.add_argument("--timed-seeds", type=int, default=SEEDS, choices=range(1, SEEDS + 1))
    arguments = parser.parse_args()
    keys = f"epochs={arguments.epochs}", f"data={common.store('reionization')}"
    verdicts = common.Verdicts()
    with common.scratch() as folder:
        seconds = common.time_command("train", common.SE_CNN, *keys, "--seeds", SEEDS, "--run", folder)
        run = Run(folder)
        ours = Result(seconds, fmean(member.record().best_score for member in run.members()))
        verdicts.compare("Ray side by side", ours, on_ray.measure("side_by_side", run), cpu=2, gpu=5)
        timed = partial(seed_after_seed, run=run, seeds=arguments.timed_seeds)
        verdicts.compare("Plain PyTorch", ours, timed(plain.best_score), cpu=3, gpu=30)
        verdicts.compare("Lightning", ours, timed(lightning.best_score), cpu=2, gpu=5)
    verdicts.finish()


if __name__ == "__main__":
    main()
