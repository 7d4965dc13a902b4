"""Ways to vary a sightline, so that a network cannot learn it by heart."""

import torch
from torch import Tensor

from hpcml.engine.draws import Draws

T0_RANGE_K = (3_000, 25_000)
FLUCTUATION = 0.1
"""The rms of ln T about the relation. The paper gives no size; this is the mocks' own."""


def random_relation(density: Tensor, draws: Draws) -> Tensor:
    """The paper's section 5.2.2: T = B ρ^k, with a random B for each sightline and k = 1 − tanh(B/10⁴ K)."""
    coolest, hottest = T0_RANGE_K
    t0_k = coolest + (hottest - coolest) * draws.uniform("t0", 1)
    fluctuations = draws.normal("fluctuations", density.shape[1]).mul_(FLUCTUATION).exp_()
    return t0_k * density.pow(1 - (t0_k / 1e4).tanh()) * fluctuations


def rolled(draws: Draws, *fields: Tensor) -> list[Tensor]:
    """Start each periodic sightline at a random pixel, and run half of them backwards."""
    pixels = fields[0].shape[1]
    start, backwards = draws.uniform("roll", 2).unbind(1)
    rows = torch.arange(len(start), device=start.device)
    # Every window of [there, there, back, back] is a candidate; choosing one copies whole rows at once.
    first = (start * pixels).long().clamp(max=pixels - 1) + 2 * pixels * (backwards < 0.5)
    return [
        torch.cat([field, field, *[field.flip(1)] * 2], dim=1).unfold(1, pixels, 1)[rows, first]
        for field in fields
    ]
