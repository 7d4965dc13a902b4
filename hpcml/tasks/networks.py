"""Networks for data that hpcml knows nothing about."""

from typing import Annotated

from pydantic import Field
from torch import Tensor, nn


class MLP(nn.Sequential):
    """From rows of any shape with `inputs` values in all, to (N, outputs)."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: Annotated[int, Field(gt=0, description="Units in each hidden layer.")] = 128,
        depth: Annotated[int, Field(ge=0, description="Hidden layers. With none the model is linear.")] = 3,
        dropout: float = 0.0,
    ) -> None:
        sizes = [inputs, *[width] * depth]
        hidden = [(nn.Linear(size, width), nn.SiLU(), nn.Dropout(dropout)) for size in sizes[:-1]]
        super().__init__(*(part for layer in hidden for part in layer), nn.Linear(sizes[-1], outputs))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.reshape(len(x), -1))
