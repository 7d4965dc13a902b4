"""Where quasars have heated the gas: two patches on each sightline."""

import torch
from torch import Tensor

from hpcml.engine.draws import Draws


def patch_mask(draws: Draws, pixels: int, width: int, gap: int) -> Tensor:
    """True inside two patches of `width` pixels on a periodic sightline, shape (sightlines, pixels).

    Every placement that leaves `gap` pixels or more between them, on both sides, is equally likely.
    """
    first, second = draws.uniform("patches", 2, 1).unbind(1)
    slack = pixels - 2 * (width + gap)
    separation = width + gap + (second * (slack + 1)).int().clamp(max=slack)
    index = torch.arange(pixels, dtype=torch.int32, device=first.device)
    past_first = (index - (first * pixels).int()) % pixels
    return (past_first < width) | ((past_first >= separation) & (past_first < separation + width))
