"""Our own network. Each cell of a spectrum means something else, so there is little to gain from sharing."""

from typing import Annotated

from pydantic import Field
from torch import nn

from hpcml.reionization.networks.parts import CELLS, Blocks, Output, Residual, feed_forward


class DenseResNet(nn.Sequential):
    """A linear summary of all cells, then residual blocks."""

    def __init__(
        self,
        maps: int,
        outputs: int,
        width: Annotated[int, Field(gt=0, description="Of the summary. Blocks are twice as wide.")] = 96,
        blocks: Blocks = 3,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            nn.Flatten(),
            nn.Linear(maps * CELLS, width),
            *(
                Residual(nn.LayerNorm(width), *feed_forward(width, 2 * width), nn.Dropout(dropout))
                for _ in range(blocks)
            ),
            Output(width, outputs),
        )
