"""Where quasars have heated the gas: patches on periodic sightlines."""

from typing import NamedTuple

import torch
from torch import Tensor

from hpcml.engine.draws import Draws


class Patches(NamedTuple):
    starts: Tensor
    """The first pixel of each, shape (sightlines, patches)."""
    width: int
    """In pixels."""

    @classmethod
    def draw(cls, draws: Draws, pixels: int, width: int, gap: int) -> "Patches":
        """Two on each sightline. Every placement with `gap` pixels or more between them is equally likely."""
        first, second = draws.uniform("patches", 2).unbind(1)
        slack = pixels - 2 * (width + gap)
        start = (first * pixels).long()
        separation = width + gap + (second * (slack + 1)).long().clamp(max=slack)
        return cls(torch.stack([start, start + separation], dim=1) % pixels, width)

    def mask(self, pixels: int) -> Tensor:
        """True inside a patch, shape (sightlines, pixels)."""
        index = torch.arange(pixels, dtype=torch.int32, device=self.starts.device)
        past_start = index - self.starts.int()[..., None]
        return (((past_start >= 0) & (past_start < self.width)) | (past_start < self.width - pixels)).any(1)

    def inside(self, values: Tensor) -> Tensor:
        """The part of `values` (sightlines, pixels) in each patch, shape (sightlines, patches, width)."""
        index = self.starts[..., None] + torch.arange(self.width, device=values.device)
        return values.gather(1, index.flatten(1) % values.shape[1]).view(index.shape)
