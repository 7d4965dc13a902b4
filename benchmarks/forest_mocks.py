"""Every sightline of some forest stores, against the observed mean flux and flux power."""

import argparse
import os
import sys
from pathlib import Path

import numpy as np
import torch

from hpcml.forest.forward import optical_depth
from hpcml.stores.store import Store

GAS = "tau_real", "velocity", "temperature"


def observed_mean_flux(folder: Path, redshift: float) -> float:
    becker = np.loadtxt(folder / "becker2013_meanflux.dat", skiprows=1)
    # The table starts at z = 2.15. A parabola through its lower half carries it down to 2.
    at_two = np.polyval(np.polyfit(becker[:14, 0], becker[:14, 5], 2), 2)
    return float(np.interp(redshift, becker[:, 0], becker[:, 5], left=at_two))


def power_over_observed(folder: Path, redshift: float, k: np.ndarray, power: np.ndarray) -> np.ndarray:
    """In each observed bin with 0.003 < k < 0.1 s/km. `power` is of the flux contrast, at k > 0."""
    walther = np.loadtxt(folder / "walther2018_p1d.dat").reshape(-1, 22, 4)
    table = np.apply_along_axis(lambda y: np.interp(redshift, walther[:, 0, 0], y), 0, walther)
    _, bins, observed, _ = table[(table[:, 1] > 0.003) & (table[:, 1] < 0.1)].T
    in_bins = np.abs(np.log10(k / bins[:, None])) < 0.05
    return np.array([(k * power / np.pi)[members].mean() for members in in_bins]) / observed


def check(store: Store, folder: Path) -> bool:
    redshift, pixel_kms = (store.schema.attributes[name] for name in ("redshift", "pixel_kms"))
    rows, (pixels,) = store.schema.rows, store.schema.arrays["tau_real"].shape
    total, squares, samples = 0.0, 0.0, []
    for block in store.blocks(GAS, np.arange(rows)):
        gas = [torch.from_numpy(store.read(name, block)) for name in GAS]
        flux = optical_depth(*gas, pixel_kms).neg_().exp_()
        total += float(flux.mean(1).sum())
        squares += torch.fft.rfft(flux)[:, 1:].abs().square().sum(0).double().numpy()
        samples.append(np.log([store.read("density", block)[:, ::256], gas[2][:, ::256]], dtype=float))
    mean_flux, observed = total / rows, observed_mean_flux(folder, redshift)
    k = 2 * np.pi * np.fft.rfftfreq(pixels, pixel_kms)[1:]
    ratio = power_over_observed(folder, redshift, k, squares / rows / mean_flux**2 * pixel_kms / pixels)
    slope, intercept = np.polyfit(*np.concatenate(samples, axis=1).reshape(2, -1), 1)
    print(
        f"z = {redshift:g}, with pixels of {pixel_kms:.2f} km/s: T = {np.exp(intercept):.0f} ρ^{slope:.3f} K"
    )
    print(f"  mean flux {mean_flux:.3f}, observed {observed:.3f}")
    print(f"  power over observed {ratio.min():.2f} to {ratio.max():.2f}")
    return abs(mean_flux / observed - 1) < 0.02 and np.abs(ratio - 1).max() < 0.25


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("stores", type=Path, nargs="+")
    stores = options.parse_args().stores
    if "HPCML_REFERENCE_DATA" not in os.environ:
        sys.exit("set HPCML_REFERENCE_DATA to the folder that docs/forest.md describes")
    verdicts = [check(Store(path), Path(os.environ["HPCML_REFERENCE_DATA"]) / "forest") for path in stores]
    if not all(verdicts):
        sys.exit("a target is missed: the mean flux within 2%, or the power within 25%")


if __name__ == "__main__":
    main()
