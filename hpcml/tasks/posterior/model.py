"""A posterior as a module: data to a summary, and a density over parameters that keeps within bounds."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.errors import InputError
from hpcml.tasks.scaling import Scale

Bounds = Sequence[tuple[float, float] | None]
"""The lowest and highest value of each parameter, where it has them."""

_MARGIN = 0.01
"""Of a bounded parameter's range."""
_DRAWS_AT_ONCE = 2**14
"""So that a flow's intermediate values stay in a CPU's cache."""


class Support(nn.Module):
    """Maps parameters (..., P) to the standardised real numbers that an estimator models, and back.

    A bounded parameter goes through a logit that reaches a margin past each bound. Draws in the margin are
    put on the bound, so none is ever rejected, and the bound itself can have a probability.
    """

    bounded: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, bounds: Bounds, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        low, high = torch.tensor([pair or (0, 1) for pair in bounds], dtype=dtype).T
        self.register_buffer("bounded", torch.tensor([pair is not None for pair in bounds]))
        self.register_buffer("low", low.clone())
        self.register_buffer("high", high.clone())
        self.scale = Scale((len(bounds),))
        self.register_load_state_dict_pre_hook(Support._check_bounds)

    def _check_bounds(self, weights: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
        for name, ours in self.named_buffers(recurse=False):
            if weights.get(prefix + name, ours).tolist() != ours.tolist():
                raise InputError("task.bounds are not those that the model was trained with")

    def _unit(self, values: Tensor) -> Tensor:
        return (values - self.low) / (self.high - self.low)

    def _logit(self, values: Tensor, jitter: Tensor) -> tuple[Tensor, Tensor]:
        """With the log of its derivative. `jitter`, in (0, 1), spreads values on a bound over the margin."""
        unit = self._unit(values).where(self.bounded, 0.5)
        unit = unit + 0.9 * _MARGIN * jitter * ((unit >= 1).float() - (unit <= 0).float())
        inside = (unit + _MARGIN) / (1 + 2 * _MARGIN)
        slope = -(inside * (1 - inside) * (1 + 2 * _MARGIN) * (self.high - self.low)).log()
        return inside.logit().where(self.bounded, values), slope.where(self.bounded, 0)

    def fit(self, values: Tensor, jitter: Tensor) -> None:
        self.scale.fit(self._logit(values, jitter)[0])

    def forward(self, values: Tensor, jitter: Tensor) -> tuple[Tensor, Tensor]:
        """With the log of the Jacobian's determinant."""
        free, slope = self._logit(values, jitter)
        return self.scale(free), (slope - self.scale.std.log()).sum(-1).float()

    def inverse(self, standard: Tensor) -> Tensor:
        free = self.scale.inverse(standard, self.low.dtype)
        unit = free.sigmoid() * (1 + 2 * _MARGIN) - _MARGIN
        return self.low.lerp(self.high, unit.clamp(0, 1)).where(self.bounded, free)

    @staticmethod
    def jitter(draws: Draws, parameters: int) -> Tensor:
        return draws.uniform("jitter", parameters)


class PosteriorModel(nn.Module):
    def __init__(self, scale: nn.Module, network: nn.Module, estimator: nn.Module, support: Support) -> None:
        super().__init__()
        self.scale, self.network, self.support = scale, network, support
        self.estimator: Any = estimator

    def summary(self, x: Tensor) -> Tensor:
        return self.network(self.scale(x)).reshape(len(x), -1).float()

    def log_prob(self, parameters: Tensor, x: Tensor, jitter: Tensor) -> Tensor:
        summary = self.summary(x)
        # A narrow posterior needs more digits than bfloat16 has.
        with torch.autocast(x.device.type, enabled=False):
            standard, log_jacobian = self.support(parameters, jitter)
            return log_jacobian - self.estimator.loss(standard, summary)

    def sample(self, x: Tensor, draws: int) -> Tensor:
        """Shape (N, draws, P)."""
        parts = math.ceil(draws / _DRAWS_AT_ONCE)
        each = torch.Size([math.ceil(draws / parts)])
        standard = [
            torch.cat([self.estimator.sample(each, summaries) for _ in range(parts)])[:draws]
            for summaries in self.summary(x).split(_DRAWS_AT_ONCE // each[0])
        ]
        return self.support.inverse(torch.cat(standard, dim=1).transpose(0, 1))
