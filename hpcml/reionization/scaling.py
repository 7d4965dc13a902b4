"""Between physical units and the numbers near 1 that a network learns from."""

import torch
from torch import Tensor, nn

from hpcml.reionization import bands


class Scaled(nn.Module):
    """A network that takes spectra (N, k∥, k⊥) in K² (Mpc/h)³ and gives x_HI (N,), not yet clipped.

    Power spans decades, and is negative where noise wins, so it passes through asinh(P / softening):
    a logarithm well above the softening, and linear below it.
    """

    softening: Tensor
    input_mean: Tensor
    input_std: Tensor
    output_mean: Tensor
    output_std: Tensor

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("softening", torch.ones(bands.SHAPE[1:]))
        self.register_buffer("input_mean", torch.zeros(bands.SHAPE[1:]))
        self.register_buffer("input_std", torch.ones(()))
        self.register_buffer("output_mean", torch.zeros(()))
        self.register_buffer("output_std", torch.ones(()))

    def calibrate(self, power: Tensor, neutral_fraction: Tensor, noise_std: Tensor) -> None:
        """Fit the scales to training examples. Differences below `noise_std` are not magnified."""
        self.softening.copy_(torch.maximum(0.01 * power.abs().mean(0), noise_std))
        compressed = torch.asinh(power / self.softening)
        self.input_mean.copy_(compressed.mean(0))
        # One scale for all cells, so that those with nothing but noise stay quiet.
        self.input_std.copy_((compressed - self.input_mean).std())
        self.output_mean.copy_(neutral_fraction.mean())
        self.output_std.copy_(neutral_fraction.std())

    def forward(self, power: Tensor) -> Tensor:
        x = (torch.asinh(power / self.softening) - self.input_mean) / self.input_std
        return self.network(x[:, None]) * self.output_std + self.output_mean
