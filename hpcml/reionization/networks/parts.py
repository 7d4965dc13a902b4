"""What the networks have in common."""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from hpcml.reionization import bands

CELLS = math.prod(bands.SHAPE[1:])

Hidden = Annotated[int, Field(gt=0, description="Width of the dense layer before the output.")]
Blocks = Annotated[int, Field(gt=0, description="How many residual blocks.")]


class Output(nn.Linear):
    """In float32: the 8 bits of bfloat16 would round the answer by a tenth of its error."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


def feed_forward(width: int, inner: int) -> list[nn.Module]:
    return [nn.Linear(width, inner), nn.GELU(), nn.Linear(inner, width)]


def head(inputs: int, hidden: int, outputs: int, dropout: float) -> list[nn.Module]:
    return [nn.Linear(inputs, hidden), nn.ReLU(inplace=True), nn.Dropout(dropout), Output(hidden, outputs)]
