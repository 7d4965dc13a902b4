"""Training streamed from Zarr, beside the same training with its data resident.

Both times are of whole commands. The streamed one has a budget of about a third of its training examples.
"""

import argparse
from typing import NamedTuple

from benchmarks import common
from hpcml.runs.folder import Run


class Case(NamedTuple):
    epochs: int
    memory_gib: float


CASES = {common.SE_CNN: Case(18, 0.005), "forest/resnet": Case(3, 0.3), "forest/paper": Case(4, 0.2)}


def train(recipe: str, *keys: str) -> common.Result:
    with common.scratch() as folder:
        seconds = common.time_command("train", recipe, *keys, "--run", folder)
        return common.Result(seconds, Run(folder).members()[0].record().best_score)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", choices=CASES, action="append", help="by default, all of them")
    verdicts = common.Verdicts()
    for recipe in parser.parse_args().recipe or CASES:
        case = CASES[recipe]
        keys = f"data={common.store(recipe.partition('/')[0])}", f"epochs={case.epochs}"
        streamed, resident = train(recipe, *keys, f"memory_gib={case.memory_gib}"), train(recipe, *keys)
        verdicts.require(
            streamed.score != resident.score, f"{recipe} had the same order, so was not streamed"
        )
        verdicts.compare(f"{recipe}, streamed against resident", streamed, resident, cpu=0.9, gpu=0.8)
    verdicts.finish()


if __name__ == "__main__":
    main()
