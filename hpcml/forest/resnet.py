"""A small network from flux to temperature. Both are (sightlines, pixels), of about unit variance."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn


class PeriodicConv(nn.Conv2d):
    """A 1-D convolution that wraps around, on (sightlines, channels, 1, pixels).

    The idle axis lets it run channels-last, the layout that the fast bfloat16 kernels want.
    """

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> None:
        super().__init__(inputs, outputs, (1, kernel), stride=(1, stride), dilation=(1, dilation), bias=False)
        self.margin = (dilation * (kernel - 1) + 1 - stride) // 2

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(_wrap(x, self.margin, self.margin))


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class ResNet(nn.Module):
    """A small convolutional network for periodic sightlines of any length.

    Strided layers measure the shapes of lines and bring the sightline down to one cell for 32 pixels, which
    the smoothed temperature allows. Dilated residual blocks then pool the evidence of many lines.
    """

    STRIDE = 32

    def __init__(
        self,
        dropout: float = 0.0,
        channels: Annotated[int, Field(gt=0, description="Of the first layer; later ones have twice.")] = 16,
        blocks: Annotated[int, Field(ge=0, le=6, description="Each doubles the field of view.")] = 5,
    ) -> None:
        super().__init__()
        wide = 2 * channels
        self.lines = nn.Sequential(
            *_layer(2, channels, kernel=8, stride=4),
            *_layer(channels, wide, kernel=4, stride=2),
            *_layer(wide, wide, kernel=4, stride=4),
        )
        self.context = nn.Sequential(
            *(Residual(*_layer(wide, wide, 3, dilation=2**n)) for n in range(blocks))
        )
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Conv2d(wide, 1, kernel_size=1))

    def forward(self, flux: Tensor) -> Tensor:
        # Heat shows in the curvature of the flux, which is small beside the flux itself. Handing it over,
        # amplified, spares the first layer a slow search.
        curvature = flux.roll(2, 1) + flux.roll(-2, 1) - 2 * flux
        x = torch.stack([flux, 2 * curvature], dim=2)[:, None].permute(0, 3, 1, 2)
        pixels = flux.shape[1]
        cells = self.head(self.context(self.lines(_wrap(x, 0, -pixels % self.STRIDE))))
        return _upsample(cells.flatten(1).float(), self.STRIDE)[:, :pixels]


def _layer(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
    return [
        PeriodicConv(inputs, outputs, kernel, stride, dilation),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    ]


def _wrap(x: Tensor, before: int, after: int) -> Tensor:
    # Circular `functional.pad` would drop the channels-last layout, and goes round only once.
    if not before + after:
        return x
    length = x.shape[-1]
    whole_turns = [x] * (before // length + 1 + after // length)
    return torch.cat([x[..., length - before % length :], *whole_turns, x[..., : after % length]], dim=-1)


def _upsample(cells: Tensor, factor: int) -> Tensor:
    """Periodic and linear. The gradient of torch's own `interpolate` is not repeatable on a GPU."""
    offset = (torch.arange(factor, device=cells.device) + 0.5) / factor - 0.5
    here, before, after = (cells.roll(shift, 1)[..., None] for shift in (0, 1, -1))
    return (here + (after - here) * offset.clamp(min=0) + (here - before) * offset.clamp(max=0)).flatten(1)
