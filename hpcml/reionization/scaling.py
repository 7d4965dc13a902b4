"""Between physical units and the numbers near 1 that a network learns from."""

import torch
from torch import Tensor, nn

from hpcml.reionization import bands

_SHRINKAGE = 1e-3
"""Added to each scaled cell's variance, so that a small training set still gives a distance."""


class SpectrumScale(nn.Module):
    """Scales the first `spectra` maps of (N, maps, k∥, k⊥), which are in K² (Mpc/h)³. The rest are labels.

    Power spans decades, and is negative where noise wins, so it passes through asinh(P / softening):
    a logarithm well above the softening, and linear below it.
    """

    softening: Tensor
    mean: Tensor
    std: Tensor
    whitening: Tensor
    distance_percentiles: Tensor

    def __init__(self, spectra: int) -> None:
        super().__init__()
        shape = (spectra, *bands.SHAPE[1:])
        self.spectra = spectra
        self.register_buffer("softening", torch.ones(shape))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(()))
        self.register_buffer("whitening", torch.eye(self.mean.numel()))
        self.register_buffer("distance_percentiles", torch.ones(101))

    def fit(self, maps: Tensor, noise_std: Tensor) -> None:
        """To training examples. Differences below `noise_std` are not magnified."""
        power = maps[:, : self.spectra]
        self.softening.copy_(torch.maximum(0.01 * power.abs().mean(0), noise_std))
        compressed = torch.asinh(power / self.softening)
        self.mean.copy_(compressed.mean(0))
        # One scale for all cells, so that those with nothing but noise stay quiet.
        self.std.copy_((compressed - self.mean).std())
        cells = self._scaled(maps).flatten(1).double()
        identity = torch.eye(cells.shape[1], dtype=cells.dtype, device=cells.device)
        factor = torch.linalg.cholesky(cells.T.cov() + _SHRINKAGE * identity)
        self.whitening.copy_(torch.linalg.solve_triangular(factor, identity, upper=False))
        self.distance_percentiles.copy_(self.distance(maps).quantile(torch.linspace(0, 1, 101).to(maps)))

    def _scaled(self, maps: Tensor) -> Tensor:
        return (torch.asinh(maps[:, : self.spectra] / self.softening) - self.mean) / self.std

    def forward(self, maps: Tensor) -> Tensor:
        scaled = self._scaled(maps)
        return torch.cat([scaled, maps[:, self.spectra :]], 1) if maps.shape[1] > self.spectra else scaled

    def distance(self, maps: Tensor) -> Tensor:
        """From the training set, after Mahalanobis: the rms over its principal axes, in deviations."""
        return (self._scaled(maps).flatten(1) @ self.whitening.T).square().mean(1).sqrt()
