"""Networks from one scaled spectrum (N, 1, 10, 10) to one number (N,)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from hpcml.reionization import bands


class SqueezeExciteStage(nn.Module):
    """Convolution, ReLU, batch norm, squeeze-and-excitation (Hu et al. 2018) and 2×2 max pooling."""

    def __init__(self, inputs: int, channels: int, reduction: int) -> None:
        super().__init__()
        bottleneck = max(1, channels // reduction)
        self.convolution = nn.Conv2d(inputs, channels, 3, padding=1)
        self.norm = nn.BatchNorm2d(channels)
        self.gate = nn.Sequential(
            nn.Linear(channels, bottleneck), nn.ReLU(), nn.Linear(bottleneck, channels), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        pooled, squeezed = self.norm_and_pool(self.convolution(x))
        # A positive gate commutes with max pooling, and after it has a quarter as many values to scale.
        return pooled * self.gate(squeezed)[..., None, None]

    def norm_and_pool(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        if self.training and maps.is_cpu and maps.dtype == torch.bfloat16:
            from hpcml.reionization import kernel  # Numba is slow to import.

            return kernel.norm_and_pool(maps, self.norm)
        maps = self.norm(maps.relu_())
        # This is maps.mean((2, 3)), but its gradient stays channels-last.
        squeezed = maps.permute(0, 2, 3, 1).sum((1, 2)) / (maps.shape[2] * maps.shape[3])
        return nn.functional.max_pool2d(maps, 2), squeezed


class SECNN(nn.Module):
    """The paper's SE-CNN: two squeeze-and-excitation stages, then a dense layer with dropout."""

    def __init__(
        self,
        channels: Annotated[
            int, Field(gt=0, description="Of the first stage. The second has twice as many.")
        ] = 32,
        reduction: Annotated[int, Field(gt=0, description="How much narrower a gate is than its stage.")] = 8,
        hidden: Annotated[int, Field(gt=0, description="Width of the dense layer.")] = 128,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        _, rows, columns = bands.SHAPE
        self.body = nn.Sequential(
            SqueezeExciteStage(1, channels, reduction),
            SqueezeExciteStage(channels, 2 * channels, reduction),
            nn.Flatten(),
            nn.Linear(2 * channels * (rows // 4) * (columns // 4), hidden),
            nn.ReLU(inplace=True),
            nn.Dropout(dropout),
        )
        self.head = nn.Linear(hidden, 1)

    def forward(self, x: Tensor) -> Tensor:
        features = self.body(x)
        # The 8 bits of bfloat16 would round the answer by a tenth of its error.
        with torch.autocast(x.device.type, enabled=False):
            return self.head(features.float()).squeeze(1)
