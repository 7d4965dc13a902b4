"""Between physical units and the numbers near 1 that a network learns from."""

import torch
from torch import Tensor, nn

from hpcml.reionization import bands

_SHRINKAGE = 1e-3
"""Added to each scaled cell's variance, so that a small training set still gives a distance."""


class SpectrumScale(nn.Module):
    """Scales the first `spectra` maps of (N, maps, k∥, k⊥), which are in K² (Mpc/h)³. The rest are labels.

    Power spans decades, and is negative where noise wins, so it passes through asinh(P / softening):
    a logarithm well above the softening, and linear below it. The softening is no less than the noise.
    With `levelled`, the noise is that of each example, and the last label is the log of its level.
    """

    softening: Tensor
    noise_std: Tensor
    mean: Tensor
    std: Tensor
    whitening: Tensor
    distance_percentiles: Tensor

    def __init__(self, spectra: int, levelled: bool) -> None:
        super().__init__()
        shape = (spectra, *bands.SHAPE[1:])
        self.spectra, self.levelled = spectra, levelled
        self.register_buffer("softening", torch.ones(shape))
        self.register_buffer("noise_std", torch.zeros(shape))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("std", torch.ones(()))
        self.register_buffer("whitening", torch.eye(self.mean.numel()))
        self.register_buffer("distance_percentiles", torch.ones(101))

    def fit(self, maps: Tensor, noise_std: Tensor) -> None:
        """To training examples, whose noise at level 1 has this standard deviation."""
        self.softening.copy_(0.01 * maps[:, : self.spectra].abs().mean(0))
        self.noise_std.copy_(noise_std)
        compressed = self._compressed(maps)
        self.mean.copy_(compressed.mean(0))
        # One scale for all cells, so that those with nothing but noise stay quiet.
        self.std.copy_((compressed - self.mean).std())
        cells = self._scaled(maps).flatten(1).double()
        identity = torch.eye(cells.shape[1], dtype=cells.dtype, device=cells.device)
        factor = torch.linalg.cholesky(cells.T.cov() + _SHRINKAGE * identity)
        self.whitening.copy_(torch.linalg.solve_triangular(factor, identity, upper=False))
        self.distance_percentiles.copy_(self.distance(maps).quantile(torch.linspace(0, 1, 101).to(maps)))

    def _compressed(self, maps: Tensor) -> Tensor:
        noise_std = self.noise_std * maps[:, -1:, :1, :1].exp() if self.levelled else self.noise_std
        return torch.asinh(maps[:, : self.spectra] / torch.maximum(self.softening, noise_std))

    def _scaled(self, maps: Tensor) -> Tensor:
        return (self._compressed(maps) - self.mean) / self.std

    def forward(self, maps: Tensor) -> Tensor:
        scaled = self._scaled(maps)
        return torch.cat([scaled, maps[:, self.spectra :]], 1) if maps.shape[1] > self.spectra else scaled

    def distance(self, maps: Tensor) -> Tensor:
        """From the training set, after Mahalanobis: the rms over its principal axes, in deviations."""
        return (self._scaled(maps).flatten(1) @ self.whitening.T).square().mean(1).sqrt()
