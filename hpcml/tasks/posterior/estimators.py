"""Densities of parameters given a summary. All have sbi's contract: `loss`, `log_prob` and `sample`."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from sbi.neural_nets.estimators import ZukoFlow
from sbi.neural_nets.net_builders import build_mdn, build_zuko_maf, build_zuko_nsf
from torch import Tensor, nn
from torch.distributions import AffineTransform, Transform
from zuko.distributions import DiagNormal
from zuko.flows import Flow, GeneralCouplingTransform
from zuko.lazy import UnconditionalDistribution, UnconditionalTransform
from zuko.transforms import CouplingTransform, LULinearTransform

from hpcml.errors import InputError


def build(
    kind: Literal["nsf", "maf", "mdn", "glow"], parameters: int, summary: int, layers: int, hidden: int
) -> nn.Module:
    """`layers` counts a flow's transforms, or a mixture's components."""
    if kind == "glow":
        return _glow(parameters, summary, layers, hidden)
    shapes = torch.zeros(2, parameters), torch.zeros(2, summary)
    common = {"z_score_x": "none", "z_score_y": "none", "hidden_features": hidden}
    if kind == "mdn":
        return build_mdn(*shapes, num_components=layers, **common)
    # With two passes it is a coupling flow, which samples as fast in any number of dimensions.
    flow = build_zuko_nsf if kind == "nsf" else build_zuko_maf
    return flow(*shapes, num_transforms=layers, passes=2, **common)


def _glow(parameters: int, summary: int, steps: int, hidden: int) -> nn.Module:
    """Kingma and Dhariwal (2018). On a vector, the invertible 1×1 convolution is a matrix, kept as LU."""
    if parameters < 2:
        raise InputError("task.estimator=glow couples parameters, so it needs two or more")
    transforms = []
    for step in range(steps):
        transforms += [
            # Its input is standardised, so the identity is where act-norm's fit to data would start it.
            UnconditionalTransform(_act_norm, torch.zeros(parameters), torch.zeros(parameters)),
            UnconditionalTransform(LULinearTransform, torch.eye(parameters)),
            _LazyCoupling(parameters, summary, hidden, parity=step % 2),
        ]
    base = UnconditionalDistribution(DiagNormal, torch.zeros(parameters), torch.ones(parameters), buffer=True)
    return ZukoFlow(Flow(transforms, base), nn.Identity(), torch.Size([parameters]), torch.Size([summary]))


def _act_norm(shift: Tensor, log_scale: Tensor) -> Transform:
    return AffineTransform(shift, log_scale.exp(), event_dim=1)


class _Coupling(CouplingTransform):
    """By slices. zuko's own reads its mask back at each call, which rules out a CUDA graph."""

    def __init__(self, meta: Callable[[Tensor], Transform], parity: int) -> None:
        Transform.__init__(self)
        self.meta, self.idx_a, self.idx_b = meta, slice(parity, None, 2), slice(1 - parity, None, 2)


class _LazyCoupling(GeneralCouplingTransform):
    """Parameters at places of this parity stay as they are, and set the transform of the rest."""

    def __init__(self, parameters: int, summary: int, hidden: int, parity: int) -> None:
        unchanged = torch.arange(parameters) % 2 == parity
        super().__init__(parameters, summary, unchanged, hidden_features=(hidden, hidden))
        self.parity = parity

    def forward(self, summary: Tensor) -> Transform:
        return _Coupling(partial(self.meta, summary), self.parity)
