"""A ten-seed SE-CNN ensemble, beside plain PyTorch training one seed after another with all threads.

hpcml's time includes starting Python and Ray, and reading the store. The baseline's includes neither.
"""

import tempfile
import time
from statistics import fmean

from benchmarks import common, plain
from hpcml.runs.folder import Run

SEEDS = 10


def main() -> None:
    arguments = common.parser(__doc__, epochs=40).parse_args()
    keys = f"data={common.store(arguments)}", f"epochs={arguments.epochs}"
    with tempfile.TemporaryDirectory() as folder:
        seconds = common.time_command("train", common.RECIPE, *keys, "--seeds", SEEDS, "--run", folder)
        run = Run(folder)
        ours = seconds, fmean(member.record().best_score for member in run.members())
        recipes = [run.recipe.with_overrides(member.overrides) for member in run.members()]
        data = plain.load(run)

    started = time.perf_counter()
    scores = [
        min(score for score, *_ in plain.train(recipe, run.record.data_schema, data)) for recipe in recipes
    ]
    common.compare("plain PyTorch", ours, (time.perf_counter() - started, fmean(scores)), target=2)


if __name__ == "__main__":
    main()
