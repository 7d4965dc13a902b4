"""Between the user's units and the numbers near 1 that a network learns from."""

from typing import Literal

import torch
from torch import Tensor, nn

Scaling = Literal["auto", "each", "channel", "shared", "none"]
"""Which values of a row share a mean and a spread: none, those along each index of the first axis, or all.
`auto` is `channel`, which gives each entry of a vector its own scale, and each channel of an image."""

_CONSTANT = 1e-14
"""A spread below this fraction of the mean is rounding."""


class Scale(nn.Module):
    """Takes rows of `shape`, of any dtype, to float32 with zero mean and unit variance.

    The scales are buffers, so they are saved with the weights. They are float64, since the user's values may
    be out of float32's range or differ only in digits that it lacks.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, shape: tuple[int, ...], scaling: Scaling = "auto") -> None:
        super().__init__()
        own_axes = {"auto": 1, "channel": 1, "each": len(shape), "shared": 0, "none": 0}[scaling]
        self.is_used = scaling != "none"
        self._pooled = [0, *range(1 + own_axes, 1 + len(shape))]
        sizes = [size if axis < own_axes else 1 for axis, size in enumerate(shape)]
        self.register_buffer("mean", torch.zeros(sizes, dtype=torch.float64))
        self.register_buffer("std", torch.ones(sizes, dtype=torch.float64))

    def fit(self, rows: Tensor) -> None:
        if not self.is_used:
            return
        std, mean = torch.std_mean(rows.double(), self._pooled, correction=0, keepdim=True)
        size = mean.abs().where(mean != 0, 1.0)
        self.mean.copy_(mean[0])
        self.std.copy_(std.where(std > _CONSTANT * size, size)[0])

    def forward(self, rows: Tensor) -> Tensor:
        if rows.dtype == torch.float32:
            return (rows - self.mean.float()) / self.std.float()
        return ((rows - self.mean) / self.std).float()

    def inverse(self, standard: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """Back in the user's units."""
        return standard.to(dtype) * self.std.to(dtype) + self.mean.to(dtype)


class Standardised(nn.Module):
    """A network that sees and gives numbers near 1, as a model that takes and gives the user's units."""

    def __init__(self, network: nn.Module, inputs: Scale, outputs: Scale) -> None:
        super().__init__()
        self.network, self.inputs, self.outputs = network, inputs, outputs

    def fit(self, x: Tensor, y: Tensor) -> None:
        self.inputs.fit(x)
        self.outputs.fit(y)

    def forward(self, x: Tensor) -> Tensor:
        return self.outputs.inverse(self.network(self.inputs(x)))
