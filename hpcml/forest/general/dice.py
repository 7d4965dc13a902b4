"""The random settings of each example."""

import math

import torch
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.forest.general import grid

MOST_THROWS = 32


class Dice:
    """Each throw has shape (examples, *shape). All are drawn at once, which is much cheaper."""

    def __init__(self, draws: Draws, name: str, shape: tuple[int, ...] = (1,)) -> None:
        self._throws = iter(draws.uniform(name, MOST_THROWS, *shape).unbind(1))

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        return next(self._throws) * (high - low) + low

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp_()

    def peaked(self, low: float, high: float) -> Tensor:
        """Triangular, and most likely in the middle."""
        return (self.uniform(low, high) + self.uniform(low, high)) / 2

    def chance(self, probability: float | Tensor) -> Tensor:
        return next(self._throws) < probability


def slow_wave(draws: Draws, name: str, length: int, modes: int) -> Tensor:
    """A periodic Gaussian field of unit variance, from its `modes` longest waves: (examples, length)."""
    amplitudes = torch.view_as_complex(draws.normal(name, modes + 1, 2))
    return grid.real_field(amplitudes / math.sqrt(4 * modes + 1), length, norm="forward")
