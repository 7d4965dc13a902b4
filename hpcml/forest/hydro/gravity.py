"""Particle-mesh gravity, with clouds in cells. Positions are (particles, 3), in cells, and wrap on use."""

import numpy as np
from numpy import float32 as f32
from scipy import fft

from hpcml.forest.hydro.euler import compiled, inlined

_ONE = f32(1)


def wavenumbers(cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of `rfftn`, in radians a cell, shaped to broadcast."""
    k = (2 * np.pi * fft.fftfreq(cells)).astype(f32)
    return k[:, None, None], k[:, None], np.abs(k[: cells // 2 + 1])


def pull(density: np.ndarray, strength: float) -> np.ndarray:
    """−∇φ, (3, N, N, N), where ∇²φ is `strength` times the density less its mean."""
    x, y, z = (np.square(2 * np.sin(k / 2)) for k in wavenumbers(len(density)))
    laplacian = x + y + z
    laplacian[0, 0, 0] = np.inf
    waves = fft.rfftn(density)
    waves *= f32(strength) / laplacian
    return _gradient(fft.irfftn(waves, density.shape, overwrite_x=True))


@compiled
def _gradient(field: np.ndarray) -> np.ndarray:
    cells, half = len(field), f32(0.5)
    gradient = np.empty((3, cells, cells, cells), f32)
    for i, j in np.ndindex(cells, cells):
        for k in range(cells):
            # Negative indices wrap.
            gradient[0, i, j, k] = half * (field[i + 1 - cells, j, k] - field[i - 1, j, k])
            gradient[1, i, j, k] = half * (field[i, j + 1 - cells, k] - field[i, j - 1, k])
            gradient[2, i, j, k] = half * (field[i, j, k + 1 - cells] - field[i, j, k - 1])
    return gradient


@inlined
def _cloud(position: f32, cells: int) -> tuple[np.uintp, np.uintp, f32]:
    """The two cells that it covers along an axis, and the second's share. N is a power of two."""
    below = np.floor(position)
    return np.uintp(int(below) & (cells - 1)), np.uintp((int(below) + 1) & (cells - 1)), position - below


@compiled
def deposit(positions: np.ndarray, cells: int) -> np.ndarray:
    """The number of particles in each cell."""
    density = np.zeros((cells, cells, cells), f32)
    for n in range(len(positions)):
        i, next_i, x = _cloud(positions[n, 0], cells)
        j, next_j, y = _cloud(positions[n, 1], cells)
        k, next_k, z = _cloud(positions[n, 2], cells)
        for corner in range(4):
            row, column = next_i if corner & 2 else i, next_j if corner & 1 else j
            share = (x if corner & 2 else _ONE - x) * (y if corner & 1 else _ONE - y)
            density[row, column, k] += share * (_ONE - z)
            density[row, column, next_k] += share * z
    return density


@compiled
def kick_and_drift(positions: np.ndarray, velocities: np.ndarray, kick: np.ndarray, ratio: f32) -> None:
    """`kick` is the change of velocity in each cell, and `ratio` the time step over a cell's side."""
    cells = kick.shape[1]
    for n in range(len(positions)):
        i, next_i, x = _cloud(positions[n, 0], cells)
        j, next_j, y = _cloud(positions[n, 1], cells)
        k, next_k, z = _cloud(positions[n, 2], cells)
        for axis in range(3):
            velocity = velocities[n, axis]
            for corner in range(4):
                row, column = next_i if corner & 2 else i, next_j if corner & 1 else j
                share = (x if corner & 2 else _ONE - x) * (y if corner & 1 else _ONE - y)
                velocity += share * (
                    (_ONE - z) * kick[axis, row, column, k] + z * kick[axis, row, column, next_k]
                )
            velocities[n, axis] = velocity
            positions[n, axis] += ratio * velocity
