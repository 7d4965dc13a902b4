"""A 32-trial SE-CNN sweep, beside the same trials written as in Ray Tune's PyTorch tutorial.

The baseline is a function that reports and checkpoints in every epoch. Both train the same number of steps.
Both times include starting Ray; only hpcml's includes Python and the store.
"""

from benchmarks import common
from benchmarks.baselines import on_ray
from hpcml.runs.folder import Run

TRIALS = 32


def main() -> None:
    keys = f"epochs={common.epochs(__doc__, 9)}", f"data={common.store('reionization')}"
    verdicts = common.Verdicts()
    with common.scratch() as folder:
        seconds = common.time_command("sweep", common.SE_CNN, *keys, "--trials", TRIALS, "--run", folder)
        run = Run(folder)
        print(f"{TRIALS} trials, {sum(trial.epoch for trial in run.trials())} epochs in all")
        ours = common.Result(seconds, run.winner().score)
        verdicts.compare("Ray Tune", ours, on_ray.measure("tutorial_sweep", run), cpu=2, gpu=5)
    verdicts.finish()


if __name__ == "__main__":
    main()
