"""Time the built-in reionization simulator beside 21cmFAST, on one core. Needs the extra `21cmfast`.

Both make the same rows: light cones through the three bands, of the same galaxies, on the same grid.
With a GPU, the whole store is timed there instead.
"""

import argparse
import statistics
import time

import numpy as np
import torch

from benchmarks import common
from hpcml.reionization.simulator.simulation import ReionizationOptions, ReionizationSimulation

TARGET = 15
GPU_TARGET_SECONDS = 120


def on_gpu(verdicts: common.Verdicts) -> None:
    with common.scratch() as folder:
        seconds = common.time_command("simulate", "reionization", f"{folder}/full.zarr")
    print(f"GPU: 15,945 samples in {seconds:.0f} s (target {GPU_TARGET_SECONDS})")
    verdicts.require(seconds <= GPU_TARGET_SECONDS, "the target is missed")


def on_cpu(verdicts: common.Verdicts) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)

    names = ("21cmfast", "builtin")
    simulations = {name: ReionizationSimulation(ReionizationOptions(simulator=name)) for name in names}
    seconds: dict[str, list[float]] = {name: [] for name in names}
    labels: dict[str, list[np.ndarray]] = {name: [] for name in names}
    # Taking turns spreads the machine's noise over both. Row 0 also pays for imports and tables.
    for row in range(1 + rounds):
        for name, simulation in simulations.items():
            started = time.process_time()
            labels[name].append(simulation.generate(row, row + 1, "cpu")["neutral_fraction"])
            seconds[name].append(time.process_time() - started)

    medians = {name: statistics.median(seconds[name][1:]) for name in names}
    for name in names:
        print(f"{name:<9} {medians[name]:6.3f} s a sample, and {seconds[name][0]:.1f} s for the first")
    difference = np.abs(np.subtract(*labels.values())).max()
    print(f"Largest difference in x_HI, each on its own density field: {difference:.3f}")
    ratio = medians["21cmfast"] / medians["builtin"]
    print(f"{ratio:.0f} times as fast (target {TARGET})")
    verdicts.require(ratio >= TARGET, "the target is missed")
    verdicts.require(difference < 0.1, "the two disagree")


def main() -> None:
    verdicts = common.Verdicts()
    (on_gpu if common.DEVICE == "cuda" else on_cpu)(verdicts)
    verdicts.finish()


if __name__ == "__main__":
    main()
