"""A mass on a spring, watched by a noisy sensor. Run this file to write springs.h5 and new.csv."""

import h5py
import numpy as np


def record(rng, noise_mm=0.5):
    """One experiment: 64 readings over two seconds, and the frequency at which the spring rang."""
    frequency_hz, decay_s = rng.uniform(1, 4), rng.uniform(0.5, 3)
    time_s = np.linspace(0, 2, 64)
    swing = np.cos(2 * np.pi * frequency_hz * time_s + rng.uniform(0, 2 * np.pi))
    position_mm = rng.uniform(5, 10) * np.exp(-time_s / decay_s) * swing
    return {"x": position_mm + rng.normal(0, noise_mm, 64), "y": frequency_hz}


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    experiments = [record(rng) for _ in range(1000)]
    with h5py.File("springs.h5", "w") as file:
        file["sensor/position"] = [one["x"] for one in experiments]
        file["sensor/position"].attrs["unit"] = "mm"
        file["frequency"] = [one["y"] for one in experiments]

    new = [record(rng) for _ in range(3)]
    np.savetxt("new.csv", [one["x"] for one in new], delimiter=",", fmt="%.3f")
    print("The springs in new.csv ring at", *(f"{one['y']:.2f}" for one in new), "Hz.")
