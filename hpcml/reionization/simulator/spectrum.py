"""The cylindrical power spectrum P(k∥, k⊥) in the challenge's bins."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from hpcml.errors import InputError
from hpcml.reionization import bands
from hpcml.reionization.simulator.cosmology import HUBBLE

Window = Literal["hann", "blackman", "none"]
_TAPERS: dict[Window, Callable[[int], np.ndarray]] = {
    "hann": np.hanning,
    "blackman": np.blackman,
    "none": np.ones,
}


class PowerSpectrum:
    """An estimator for fields of shape (slices, cells, cells), with the line of sight first.

    The window tapers the line of sight, and is scaled so that it keeps the power of white noise.
    """

    def __init__(self, slices: int, cells: int, cell_mpc: float, window: Window, device: str = "cpu") -> None:
        cell_mpc_h = cell_mpc * HUBBLE
        k_parallel = 2 * np.pi * np.fft.rfftfreq(slices, cell_mpc_h)
        k_sky = 2 * np.pi * np.fft.fftfreq(cells, cell_mpc_h)
        k_perpendicular = np.hypot(k_sky[:, None], k_sky).ravel()
        taper = _TAPERS[window](slices)
        taper *= np.sqrt(cell_mpc_h**3 / (cells**2 * np.sum(taper**2)))

        # A matrix gives the few modes along the line that are in a bin faster than an FFT gives them all.
        k_parallel = k_parallel[k_parallel < bands.K_EDGES_H_MPC[-1]]
        waves = taper * np.exp(-1j * np.outer(k_parallel, np.arange(slices) * cell_mpc_h))
        self.waves = torch.tensor(np.stack([waves.real, waves.imag]), dtype=torch.float32, device=device)
        # Binning by matrix product is repeatable on a GPU, which a scatter-add is not.
        self.rows = torch.tensor(_bin_means(k_parallel, "k∥"), device=device)
        self.columns = torch.tensor(_bin_means(k_perpendicular, "k⊥").T, device=device)

    def __call__(self, field: Tensor) -> Tensor:
        """Rows k∥ and columns k⊥, in the field's unit squared times (Mpc/h)³."""
        planes = torch.complex(*self.waves @ field.flatten(1)).unflatten(1, field.shape[1:])
        modes = torch.fft.fft2(planes).flatten(1)
        return self.rows @ (modes.real.square() + modes.imag.square()) @ self.columns


def _bin_means(k_h_mpc: np.ndarray, axis: str) -> np.ndarray:
    """The matrix (bins, modes) that averages over the modes in each bin."""
    edges = bands.K_EDGES_H_MPC
    inside = (edges[:-1, None] <= k_h_mpc) & (k_h_mpc < edges[1:, None])
    counts = inside.sum(axis=1, keepdims=True)
    if not counts.all():
        empty = ", ".join(f"{k:.2f}" for k in bands.K_CENTRES_H_MPC[counts[:, 0] == 0])
        raise InputError(
            f"the grid has no modes in the bins at {axis} = {empty} h/Mpc: "
            "it needs cells of 8 Mpc or less, in a box of 256 Mpc or more"
        )
    return (inside / counts).astype(np.float32)
