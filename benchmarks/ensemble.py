"""A ten-seed SE-CNN ensemble, beside plain PyTorch, Lightning, and Ray running the seeds side by side.

The first two train seed after seed, with all threads. Only hpcml's time includes starting Python and reading
the store.
"""

import time
from collections.abc import Callable
from statistics import fmean

from benchmarks import common
from benchmarks.baselines import lightning, on_ray, plain
from benchmarks.common import Result
from hpcml.runs.folder import Run

SEEDS = 10
EPOCHS = {"cpu": 10, "cuda": 40}
"""Enough for the baselines to take minutes."""


def seed_after_seed(best_score: Callable[..., float], run: Run) -> Result:
    data, started = plain.load(run), time.perf_counter()
    scores = [best_score(recipe, run.record.data_schema, data) for recipe in plain.member_recipes(run)]
    return Result(time.perf_counter() - started, fmean(scores))


def main() -> None:
    keys = f"epochs={common.epochs(__doc__, EPOCHS[common.DEVICE])}", f"data={common.store('reionization')}"
    verdicts = common.Verdicts()
    with common.scratch() as folder:
        seconds = common.time_command("train", common.SE_CNN, *keys, "--seeds", SEEDS, "--run", folder)
        run = Run(folder)
        ours = Result(seconds, fmean(member.record().best_score for member in run.members()))
        verdicts.compare("Ray side by side", ours, on_ray.measure("side_by_side", run), cpu=2, gpu=5)
        verdicts.compare("Plain PyTorch", ours, seed_after_seed(plain.best_score, run), cpu=3, gpu=30)
        verdicts.compare("Lightning", ours, seed_after_seed(lightning.best_score, run), cpu=2, gpu=5)
    verdicts.finish()


if __name__ == "__main__":
    main()
