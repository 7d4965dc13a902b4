"""Time the forest's forward model beside vectorised NumPy, on one core.

Both follow each line to four Doppler widths, on the same mock sightlines. A GPU, if there is one, is timed on
65,536 sightlines.
"""

import argparse
import math
import statistics
import time

import numpy as np
import torch

from benchmarks import common
from hpcml.forest.forward import DOPPLER_KMS, WINDOW, optical_depth
from hpcml.forest.simulation import ForestOptions, ForestSimulation

TARGET = 12
GPU_SIGHTLINES, GPU_BLOCK, GPU_TARGET_MS = 65_536, 4_096, 50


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


def gpu_ms(fields: list[np.ndarray], pixel_kms: float) -> float:
    block = [torch.from_numpy(np.resize(field, (GPU_BLOCK, field.shape[1]))).cuda() for field in fields]
    optical_depth(*block, pixel_kms)
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(GPU_SIGHTLINES // GPU_BLOCK):
        optical_depth(*block, pixel_kms)
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - started)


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
    difference = np.abs(np.exp(-ours) - np.exp(-theirs)).max()
    print(f"Largest difference in flux: {difference:.1e}")

    # Taking turns spreads the machine's noise over both.
    rounds = [
        [common.time_call(work, time.process_time) for work in contenders.values()]
        for _ in range(arguments.repeats)
    ]
    medians = [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]
    for name, seconds in zip(contenders, medians, strict=True):
        print(f"{name:<17} {1e3 * seconds / arguments.sightlines:.3f} ms a sightline")
    print(f"Ratio: {medians[0] / medians[1]:.1f}× (target {TARGET}×)")
    verdicts = common.Verdicts()
    verdicts.require(difference < 1e-4, "the two disagree")
    verdicts.require(medians[0] >= TARGET * medians[1], "the target is missed")
    if common.DEVICE == "cuda":
        milliseconds = gpu_ms(fields, simulation.pixel_kms)
        print(f"GPU: {GPU_SIGHTLINES:,} sightlines in {milliseconds:.0f} ms (target {GPU_TARGET_MS})")
        verdicts.require(milliseconds <= GPU_TARGET_MS, "the GPU's target is missed")
    verdicts.finish()


if __name__ == "__main__":
    main()
