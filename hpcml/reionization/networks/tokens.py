"""The paper's two networks that take each of the 100 cells as a token."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from hpcml.errors import InputError
from hpcml.reionization.networks.parts import CELLS, Blocks, Hidden, Residual, feed_forward, head

Width = Annotated[int, Field(gt=0, description="Features of each token.")]


class Tokens(nn.Linear):
    """From (N, maps, 10, 10) to (N, 100, width)."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.flatten(2).mT)


class Positions(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoding = nn.Parameter(0.5 * torch.randn(CELLS, width))

    def forward(self, tokens: Tensor) -> Tensor:
        return tokens + self.encoding.to(tokens.dtype)


class AcrossTokens(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.mT).mT


class Average(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens.mean(1)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.project(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        # At this size, torch's fused attention takes eight times as long on a CPU in bfloat16.
        attended = (query / query.shape[-1] ** 0.5 @ key.mT).softmax(-1) @ value
        return self.merge(attended.transpose(1, 2).flatten(2))


def _block(width: int, mix_tokens: nn.Module) -> nn.Module:
    return nn.Sequential(
        Residual(nn.LayerNorm(width), mix_tokens),
        Residual(nn.LayerNorm(width), *feed_forward(width, 2 * width)),
    )


class MLPMixer(nn.Sequential):
    """Tolstikhin et al. (2021): dense layers that act in turn across tokens and across features."""

    def __init__(
        self,
        maps: int,
        outputs: int,
        width: Width = 16,
        blocks: Blocks = 2,
        hidden: Hidden = 64,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(
            Tokens(maps, width),
            *(_block(width, AcrossTokens(*feed_forward(CELLS, hidden))) for _ in range(blocks)),
            Average(),
            *head(width, hidden, outputs, dropout),
        )


class MiniViT(nn.Sequential):
    """A small vision transformer (Dosovitskiy et al. 2021), with a learnt encoding of each cell's place."""

    def __init__(
        self,
        maps: int,
        outputs: int,
        width: Width = 16,
        heads: Annotated[int, Field(gt=0, description="Of attention. They share the width.")] = 1,
        blocks: Blocks = 2,
        hidden: Hidden = 64,
        dropout: float = 0.0,
    ) -> None:
        if width % heads:
            raise InputError(f"model.width={width} is no multiple of model.heads={heads}")
        super().__init__(
            Tokens(maps, width),
            Positions(width),
            *(_block(width, SelfAttention(width, heads)) for _ in range(blocks)),
            Average(),
            *head(width, hidden, outputs, dropout),
        )
