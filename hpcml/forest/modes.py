"""The linear density field along sightlines, without ever holding a 4,096³ grid.

The field has two parts. Waves that the grid of sightlines resolves come from one 3-D volume, and make
neighbours correlated. Shorter waves have lost their coherence by the next sightline, so each sightline draws
its own from their 1-D spectrum.

A wave at cosine μ to the sightlines compresses gas by μ²δ along them and by (1 − μ²)δ across them. Modes are
held as that pair, with shape (..., 2, wavenumbers), and `irfft(norm="forward")` takes them to real space.
"""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.forest.layout import BOX_MPC_H, PIXELS, SPACING_MPC_H

Power = Callable[[np.ndarray], np.ndarray]
"""A 3-D power spectrum in (Mpc/h)³, as a function of k in h/Mpc."""

WAVENUMBERS = np.arange(PIXELS // 2 + 1) * math.tau / BOX_MPC_H
"""Along a sightline, in h/Mpc."""
K_SPLIT = math.pi / SPACING_MPC_H
"""The shortest wave that the grid of sightlines resolves."""


def volume_modes(power: Power, cells: int, seed: int, device: str) -> Tensor:
    """The waves below K_SPLIT on a square grid of sightlines: (cells, cells, 2, the lowest wavenumbers)."""
    k_across = math.tau * torch.fft.fftfreq(cells, SPACING_MPC_H, device=device)
    k_across_squared = k_across[:, None] ** 2 + k_across**2
    volume = BOX_MPC_H * (cells * SPACING_MPC_H) ** 2
    # The table's first and last entries are zero: the volume's mean, and everything past the split.
    steps = 2**14
    table = np.pad(np.sqrt(power(np.arange(1, steps) * K_SPLIT / steps) / volume), 1)
    amplitudes = torch.tensor(table, dtype=torch.float32, device=device)

    k_along = WAVENUMBERS[WAVENUMBERS < K_SPLIT].tolist()
    modes = torch.empty(len(k_along), 2, cells, cells, dtype=torch.complex64, device=device)
    for index, along in enumerate(k_along):
        k_squared = k_across_squared + along**2
        entry = (k_squared.sqrt() * (steps / K_SPLIT)).round().long().clamp(max=steps)
        draws = Draws.of(torch.arange(cells, device=device), seed, "volume", index)
        delta = _white_noise(draws, cells) * amplitudes[entry]
        mu_squared = along**2 / k_squared.clamp(min=1e-12)
        modes[index] = torch.fft.ifft2(torch.stack([mu_squared, 1 - mu_squared]) * delta, norm="forward")
    # A real field keeps only the real part of its constant mode, which must carry the whole variance.
    modes[0] = math.sqrt(2) * modes[0].real
    return modes.permute(2, 3, 1, 0)


class LineSpectrum:
    """What the waves above `k_min` (h/Mpc) look like along one sightline."""

    def __init__(self, power: Power, k_min: float) -> None:
        # P₁(k∥) = ∫ P(k) k dk / 2π from k∥ upwards, here weighted by μ⁰, μ² and μ⁴.
        k = np.geomspace(max(k_min, 1e-4), 1e3, 8000)
        weight = power(k) * k**2 * math.log(k[1] / k[0]) / (math.tau * BOX_MPC_H)
        mu0, mu2, mu4 = (
            WAVENUMBERS**n * np.interp(WAVENUMBERS, k, np.cumsum((weight / k**n)[::-1])[::-1])
            for n in (0, 2, 4)
        )
        variance_across = mu0 - 2 * mu2 + mu4
        self.sigma_across = math.sqrt(2 * variance_across.sum() - variance_across[0])
        """The rms compression across the sightline, in real space."""

        # The Cholesky factor of the pair's covariance.
        along = np.sqrt(mu4)
        shared = (mu2 - mu4) / np.maximum(along, 1e-30)
        own = np.sqrt(np.maximum(variance_across - shared**2, 0))
        self._factors = torch.tensor(np.stack([along, shared, own]), dtype=torch.float32)

    def sample(self, draws: Draws) -> Tensor:
        """Independent sightlines: (sightlines, 2, wavenumbers)."""
        first, second = _white_noise(draws, 2, len(WAVENUMBERS)).unbind(1)
        along, shared, own = self._factors.to(first.device)
        modes = torch.stack([along * first, shared * first + own * second], dim=1)
        modes[..., 0] = math.sqrt(2) * modes[..., 0].real
        return modes


def _white_noise(draws: Draws, *shape: int) -> Tensor:
    """Complex, with unit variance."""
    return torch.view_as_complex(draws.normal("modes", *shape, 2).mul_(math.sqrt(0.5)))
