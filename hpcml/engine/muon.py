"""Muon (Jordan et al. 2024): momentum, made orthogonal, so that a matrix learns in all directions at once.

`torch.optim.Muon` takes no convolutions, and works through its matrices one by one.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

_SHORTEST_SIDE = 32
"""Narrower matrices are mostly output layers, which do better with Adam."""
_MOMENTUM = 0.95
_QUINTIC = 3.4445, -4.775, 2.0315
_ITERATIONS = 5
_ADAM_RMS = 0.2
"""Of a typical update of Adam's. Matching it lets both share one learning rate (Liu et al. 2025)."""


def suits(parameter: Tensor) -> bool:
    """A convolution counts as a matrix with a row for each output channel."""
    is_real_matrix = parameter.is_floating_point() and parameter.dim() > 1
    return is_real_matrix and min(parameter.flatten(1).shape) >= _SHORTEST_SIDE


def step(
    parameters: Sequence[Tensor], means: Sequence[Tensor], lr: Tensor, weight_decay: float, dtype: torch.dtype
) -> None:
    """`means` are the running means of their gradients, and `dtype` is that of the matrix products."""
    by_shape = defaultdict(list)
    for parameter, mean in zip(parameters, means, strict=True):
        assert parameter.grad is not None
        mean.lerp_(parameter.grad, 1 - _MOMENTUM)
        ahead = parameter.grad.lerp(mean, _MOMENTUM).flatten(1)  # Nesterov's momentum.
        by_shape[ahead.shape].append((parameter, ahead))
    kept = 1 - lr * weight_decay
    for shape, pairs in by_shape.items():
        group, matrices = zip(*pairs, strict=True)
        updates = orthogonal(torch.stack(matrices), dtype) * (lr * _ADAM_RMS * max(shape) ** 0.5)
        for parameter, update in zip(group, updates, strict=True):
            parameter.mul_(kept).sub_(update.view_as(parameter))


def orthogonal(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """The same (N, rows, columns) with all singular values near 1, by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonal(matrices.mT, dtype).mT
    linear, cubic, quintic = _QUINTIC
    x = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)).to(dtype).contiguous()
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x.float()
