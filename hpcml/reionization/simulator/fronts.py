"""Three ways to turn photons into ionised gas. Each gives a box at every one of `BUDGETS`.

With the pattern of the sources held fixed, their brightness is all that a history changes. So these
snapshots serve every history.
"""

import math
from functools import lru_cache

import numba
import numpy as np
from scipy import fft

from hpcml.reionization.simulator.density import Box
from hpcml.reionization.simulator.ionisation import SHARP_K_RADIUS
from hpcml.reionization.simulator.matter import Matter, wavenumbers_per_mpc

_PROGRESS = np.linspace(0, 1, 30)
BUDGETS = (0.7 * _PROGRESS**1.6 / (1 - 0.8 * _PROGRESS)).astype(np.float32)
"""Photons made over photons needed, from 0 to 3.5, in steps that each ionise at most about 5% of the gas."""

_RADIUS_STEP = 1.25
_MAX_RADIUS_MPC = 50
_SPILLS_PER_BUDGET = 12
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_ZERO, _ONE = np.float32(0), np.float32(1)


def neutral_snapshots(matter: Matter, redshift: float, rng: np.random.Generator) -> np.ndarray:
    """The neutral share of each cell's gas, of shape (budgets, cells, cells, cells)."""
    physics, box = matter.physics, matter.box
    if physics.scheme == "conserving":
        # A random walk with steps of one cell that loses this share at each step fades over the reach.
        survival = 1 / (1 + (box.cell_mpc / physics.reach_mpc) ** 2 / 2)
        return conserve_photons(matter.photons(redshift, rng), matter.sinks(redshift), survival)
    if physics.scheme == "density":
        own, best = _spheres_of_density(matter, redshift)
    else:
        own, best = _spheres_of_photons(matter, matter.photons(redshift, rng), matter.sinks(redshift))
    return _cross_barrier(physics.partial * own, best, np.float32(physics.front_width))


def _spheres_of_density(matter: Matter, redshift: float) -> tuple[np.ndarray, np.ndarray]:
    """Photons over need in each cell, and in the best sphere about it, from the sphere's mean density."""
    box, overdensity = matter.box, matter.gas(redshift) - 1
    own = matter.photons_per_baryon(redshift, overdensity, box.cell_radius_mpc)
    best, modes = own.copy(), fft.rfftn(overdensity)
    for radius in _radii_mpc(box, matter.physics.reach_mpc):
        smoothed = fft.irfftn(modes * sphere_filter(box, matter.physics.filter, radius), box.shape)
        np.maximum(best, matter.photons_per_baryon(redshift, smoothed, radius), out=best)
    return own, best


def _spheres_of_photons(
    matter: Matter, photons: np.ndarray, sinks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same from the photons that a sphere holds, as in 21cmFAST with halos."""
    box, physics = matter.box, matter.physics
    fading = physics.filter == "exponential"
    own = photons / sinks
    best, photon_modes, sink_modes = own.copy(), fft.rfftn(photons), fft.rfftn(sinks)
    for radius in _radii_mpc(box, math.inf if fading else physics.reach_mpc):
        keep = sphere_filter(box, physics.filter, radius)
        need = fft.irfftn(sink_modes * keep, box.shape).clip(0.05)
        if fading:
            keep = fading_filter(box, radius, physics.reach_mpc)
        np.maximum(best, fft.irfftn(photon_modes * keep, box.shape) / need, out=best)
    return own, best


def _radii_mpc(box: Box, reach_mpc: float) -> list[float]:
    steps = math.floor(math.log(min(reach_mpc, _MAX_RADIUS_MPC) / box.cell_radius_mpc, _RADIUS_STEP))
    return [box.cell_radius_mpc * _RADIUS_STEP**step for step in range(1, steps + 1)]


@lru_cache(maxsize=128)
def sphere_filter(box: Box, shape: str, radius_mpc: float) -> np.ndarray:
    if shape == "sharp-k":
        return (SHARP_K_RADIUS * radius_mpc * wavenumbers_per_mpc(box) <= 1).astype(np.float32)
    return fading_filter(box, radius_mpc, math.inf)


@lru_cache(maxsize=16)  # One for each radius, which the three bands share.
def fading_filter(box: Box, radius_mpc: float, mean_free_path_mpc: float) -> np.ndarray:
    """A top hat times exp(-r / mean free path), after Davies and Furlanetto (2022)."""
    k = wavenumbers_per_mpc(box)
    r = radius_mpc * (1 + _NODES) / 2
    shells = 1.5 * _WEIGHTS * (r / radius_mpc) ** 2 * np.exp(-r / mean_free_path_mpc)
    k_table = np.linspace(0, k.max(), 512)
    return np.interp(k, k_table, np.sinc(np.outer(k_table, r) / np.pi) @ shells).astype(np.float32)


@_compiled
def _cross_barrier(own: np.ndarray, best: np.ndarray, width: np.float32) -> np.ndarray:
    snapshots = np.empty((len(BUDGETS), own.size), np.float32)
    own_cells, best_cells, half = own.ravel(), best.ravel(), np.float32(0.5)
    for level, budget in enumerate(BUDGETS):
        for cell in range(own.size):
            outside = min(max(half + (_ONE - budget * best_cells[cell]) / width, _ZERO), _ONE)
            snapshots[level, cell] = outside * max(_ONE - budget * own_cells[cell], _ZERO)
    return snapshots.reshape((len(BUDGETS), *own.shape))


def conserve_photons(photons: np.ndarray, sinks: np.ndarray, survival: float) -> np.ndarray:
    """Each cell uses the photons that it needs and passes the rest to its six neighbours.

    A lone source then grows a sphere of the right volume with a sharp front, and overlapping bubbles
    share their surplus, as they do in radiative transfer.
    """
    snapshots = np.empty((len(BUDGETS), *photons.shape), np.float32)
    surplus, spare = -sinks, np.empty_like(sinks)
    for snapshot, step in zip(snapshots, np.diff(BUDGETS, prepend=_ZERO), strict=True):
        surplus += step * photons
        for _ in range(_SPILLS_PER_BUDGET):
            _spill(surplus, np.float32(survival / 6), spare)
            surplus, spare = spare, surplus
        np.divide(surplus, sinks, out=snapshot)
    return np.negative(snapshots, out=snapshots).clip(0, 1, out=snapshots)


@_compiled
def _spill(surplus: np.ndarray, share: np.float32, result: np.ndarray) -> None:
    n = len(surplus)
    line = np.empty(n + 2, np.float32)
    for i in range(n):
        for j in range(n):
            for k in range(n):
                line[k + 1] = max(surplus[i, j, k], _ZERO)
            line[0], line[n + 1] = line[n], line[1]
            up, down, left, right = (i + 1) % n, (i + n - 1) % n, (j + 1) % n, (j + n - 1) % n
            for k in range(n):
                arriving = (
                    (line[k] + line[k + 2])
                    + (max(surplus[up, j, k], _ZERO) + max(surplus[down, j, k], _ZERO))
                    + (max(surplus[i, left, k], _ZERO) + max(surplus[i, right, k], _ZERO))
                )
                result[i, j, k] = min(surplus[i, j, k], _ZERO) + share * arriving
