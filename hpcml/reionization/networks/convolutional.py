"""The paper's two convolutional networks."""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from hpcml.engine.objective import Fusable
from hpcml.reionization.networks.parts import Hidden, head

Channels = Annotated[int, Field(gt=0, description="Of the first stage. The second has twice as many.")]
_POOLED_CELLS = 4
"""What two poolings leave of 10×10."""


class SqueezeExciteStage(Fusable):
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
        if self.fused and self.training and x.is_cpu:
            from hpcml.reionization.networks import kernel  # Numba is slow to import.

            return kernel.stage(x, self.convolution, self.norm, self.gate)
        maps = self.norm(self.convolution(x).relu_())
        # This is maps.mean((2, 3)), but its gradient stays channels-last.
        squeezed = maps.permute(0, 2, 3, 1).sum((1, 2)) / (maps.shape[2] * maps.shape[3])
        # A positive gate commutes with max pooling, and after it has a quarter as many values to scale.
        return nn.functional.max_pool2d(maps, 2) * self.gate(squeezed)[..., None, None]


class SECNN(nn.Sequential):
    """Two squeeze-and-excitation stages, then a dense layer with dropout."""

    def __init__(
        self,
        maps: int,
        outputs: int,
        channels: Channels = 32,
        reduction: Annotated[int, Field(gt=0, description="How much narrower a gate is than its stage.")] = 8,
        hidden: Hidden = 128,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            SqueezeExciteStage(maps, channels, reduction),
            SqueezeExciteStage(channels, 2 * channels, reduction),
            nn.Flatten(),
            *head(2 * channels * _POOLED_CELLS, hidden, outputs, dropout),
        )


class PlainCNN(nn.Sequential):
    """Two stages of convolution, batch norm, ReLU and 2×2 max pooling, then a dense layer with dropout."""

    def __init__(
        self, maps: int, outputs: int, channels: Channels = 32, hidden: Hidden = 128, dropout: float = 0.0
    ) -> None:
        super().__init__(
            *_stage(maps, channels),
            *_stage(channels, 2 * channels),
            nn.Flatten(),
            *head(2 * channels * _POOLED_CELLS, hidden, outputs, dropout),
        )


def _stage(inputs: int, channels: int) -> list[nn.Module]:
    # ReLU commutes with max pooling, and after it has a quarter as many values.
    convolution = nn.Conv2d(inputs, channels, 3, padding=1, bias=False)
    return [convolution, nn.BatchNorm2d(channels), nn.MaxPool2d(2), nn.ReLU()]
