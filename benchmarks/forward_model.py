"""Time the forest's forward model beside vectorised NumPy, on one core.

Both follow each line to four Doppler widths, on the same mock sightlines.

    python benchmarks/forward_model.py [--sightlines 128] [--repeats 7]
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch

from hpcml.forest.forward import DOPPLER_KMS, WINDOW, optical_depth
from hpcml.forest.simulation import ForestOptions, ForestSimulation


def vectorised_numpy(
    tau_real: np.ndarray, velocity_kms: np.ndarray, temperature_k: np.ndarray, pixel_kms: float
) -> np.ndarray:
    """For each sightline, a window of Gaussian weights for all pixels at once, summed with `bincount`."""
    pixels = tau_real.shape[1]
    result = np.empty(tau_real.shape)
    for row, (tau, velocity, temperature) in enumerate(
        zip(tau_real, velocity_kms, temperature_k, strict=True)
    ):
        centre = np.arange(pixels) + velocity / pixel_kms
        width = DOPPLER_KMS * np.sqrt(temperature) / pixel_kms
        reach = math.ceil(WINDOW * width.max())
        targets = np.rint(centre).astype(int)[:, None] + np.arange(-reach, reach + 1)
        weights = np.exp(-(((targets - centre[:, None]) / width[:, None]) ** 2))
        weights *= (tau / weights.sum(1))[:, None]
        result[row] = np.bincount(targets.ravel() % pixels, weights.ravel(), pixels)
    return result


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sightlines", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    torch.set_num_threads(1)

    simulation = ForestSimulation(ForestOptions(sightlines=arguments.sightlines))
    mocks = simulation.generate(0, arguments.sightlines, "cpu")
    fields = [mocks[name] for name in ("tau_real", "velocity", "temperature")]
    contenders = {
        "Vectorised NumPy": lambda: vectorised_numpy(*fields, simulation.pixel_kms),
        "hpcml": lambda: optical_depth(*map(torch.from_numpy, fields), simulation.pixel_kms).numpy(),
    }

    # These first calls also compile the kernel.
    theirs, ours = (work() for work in contenders.values())
    print(f"Largest difference in flux: {np.abs(np.exp(-ours) - np.exp(-theirs)).max():.1e}")

    # Taking turns spreads the machine's noise over both.
    rounds = [[cpu_seconds(work) for work in contenders.values()] for _ in range(arguments.repeats)]
    medians = [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]
    for name, seconds in zip(contenders, medians, strict=True):
        print(f"{name:<17} {1e3 * seconds / arguments.sightlines:.3f} ms a sightline")
    print(f"Ratio: {medians[0] / medians[1]:.1f}×")


if __name__ == "__main__":
    main()
