"""A convolutional network from a spectrum of any length to quantiles of temperature."""

import math
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from hpcml.engine.task import Batch
from hpcml.forest.general import grid

QUANTILES = (0.025, 0.16, 0.5, 0.84, 0.975)
MEDIAN = QUANTILES.index(0.5)
INTERVALS = {68: (1, 3), 95: (0, 4)}
"""The quantiles that bound each, by their places."""

_TYPICAL_K = 13_000
_FOLD = 4
"""Pixels side by side in the first layer's channels: a strided convolution, in a form that runs faster."""
_FEATURES = 4 * _FOLD + 8
_POOLS = 4


class Estimate(NamedTuple):
    temperature_k: Tensor
    """(spectra, quantiles, points)."""
    hot_logit: Tensor
    """(spectra, points)."""
    t0_k: Tensor
    """(spectra, quantiles)."""

    def packed(self) -> Tensor:
        t0_k = self.t0_k[..., None].expand_as(self.temperature_k)
        return torch.cat([self.temperature_k, self.hot_logit[:, None], t0_k], dim=1)

    @classmethod
    def unpacked(cls, packed: Tensor) -> "Estimate":
        count = len(QUANTILES)
        return cls(packed[:, :count], packed[:, count], packed[:, count + 1 :, 0])


class GeneralNetwork(nn.Module):
    """Measures lines, pools their evidence over a widening field, and compares it with the whole spectrum's.

    It takes `flux`, `noise` and `good`, which are (spectra, pixels) on its grid, and `redshift`,
    `resolution_kms`, `cutoff_s_km` and `contaminated`, which are (spectra, 1).
    Inside, tensors are (spectra, channels, 1, length): the idle axis lets them be channels-last.
    """

    def __init__(
        self,
        dropout: float = 0.0,
        channels: Annotated[int, Field(gt=0, multiple_of=4, description="Of the first layers.")] = 32,
        blocks: Annotated[int, Field(ge=1, le=16, description="Dilated by 1, 2, 4, 8, 1, ...")] = 6,
    ) -> None:
        super().__init__()
        wide = 2 * channels
        self.lines = nn.Sequential(
            *_layer(_FEATURES, channels, kernel=3),
            *_layer(channels, channels, kernel=3),
            *_layer(channels, wide, kernel=2, stride=2),
            *_layer(wide, wide, kernel=1),
            nn.Conv2d(wide, wide, (1, 4), stride=(1, 4)),
        )
        self.context = nn.ModuleList()
        for block in range(blocks):
            self.context.append(_Nearby(wide, dilation=2 ** (block % 4)))
            if block % 4 == 2:
                self.context.append(_Everywhere(wide))
        self.dropout = nn.Dropout(dropout)
        self.whole = _Everywhere(wide)
        self.local_head = nn.Linear(wide, grid.CELL // grid.STEP * (len(QUANTILES) + 1))
        self.t0_head = nn.Linear(wide, len(QUANTILES))

    def forward(self, batch: Batch) -> Estimate:
        seen = batch["good"].float().unflatten(1, (-1, grid.CELL)).amax(2).bool()[:, None, None]
        x = self.lines(_features(batch))
        for block in self.context:
            x = x + block(_normalised(x) * seen, seen)
        x = self.dropout(x)
        whole = self.whole(_normalised(x), seen).flatten(1)
        # bfloat16 has too few digits for a temperature.
        with torch.autocast(x.device.type, enabled=False):
            cells = self.local_head(_normalised(x.float())[:, :, 0].mT)
            points = cells.reshape(len(x), -1, len(QUANTILES) + 1).mT
            return Estimate(_quantiles(points[:, 1:]), points[:, 0], _quantiles(self.t0_head(whole.float())))


class _Nearby(nn.Module):
    def __init__(self, channels: int, dilation: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_layer(channels, channels, kernel=3, dilation=dilation), nn.Conv2d(channels, channels, 1)
        )

    def forward(self, x: Tensor, seen: Tensor) -> Tensor:
        return self.layers(x)


class _Everywhere(nn.Module):
    """Means over the whole spectrum. Each has its own weights, so that one can pick out the unheated gas."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weights = nn.Linear(channels, _POOLS)
        self.layers = nn.Sequential(
            nn.Linear((channels + 1) * _POOLS, channels), nn.SiLU(), nn.Linear(channels, channels)
        )

    def forward(self, x: Tensor, seen: Tensor) -> Tensor:
        cells = x[:, :, 0].mT
        weights = (self.weights(cells).sigmoid() * seen[:, :, 0].mT).mT
        total = weights.sum(2, dtype=torch.float32) + 1
        means = (weights @ cells) / total[..., None]
        # The amount of evidence, in a form that levels off for spectra longer than any in training.
        return self.layers(torch.cat([means.flatten(1), 3 * total.rsqrt()], dim=1))[..., None, None]


def _layer(inputs: int, outputs: int, kernel: int, stride: int = 1, dilation: int = 1) -> list[nn.Module]:
    padding = dilation * (kernel - stride) // 2
    convolution = nn.Conv2d(inputs, outputs, (1, kernel), (1, stride), (0, padding), (1, dilation))
    nn.init.kaiming_normal_(convolution.weight)
    return [convolution, nn.SiLU()]


def _normalised(x: Tensor) -> Tensor:
    """Each cell by itself. Batch norm would move every temperature by a tenth with the batch's make-up."""
    return functional.layer_norm(x.movedim(1, -1), x.shape[1:2]).movedim(-1, 1)


def _features(batch: Batch) -> Tensor:
    """Heat shows in the finest detail of the flux, which is faint. Handing that over saves a slow search."""
    flux, noise, good = batch["flux"], batch["noise"], batch["good"].float()
    depth = (1 - flux).relu_().add_(noise, alpha=3).add_(0.02)
    transmitted = flux.relu().add_(noise, alpha=2).add_(0.03)
    tau = transmitted.log().neg_()
    # A line's curvature over its optical depth goes as 1/b², however weak the line is.
    curvature = (
        _second_difference(tau, 2).mul_(3).div_(tau.relu().add_(0.05).addcdiv_(noise, transmitted, value=4))
    )
    detail = _second_difference(_second_difference(flux, 1), 2).div_((0.02 * depth).add_(noise, alpha=4))
    clear = _clear_of_gaps(good)
    fine = [(flux - 0.7).mul_(3) * good, depth.log_().add_(1.5) * good, curvature * clear, detail * clear]
    fine = [field.clamp_(-6, 6) for field in fine]

    coarse = functional.avg_pool1d(
        torch.stack([noise, good, fine[2].square(), fine[3].square()], dim=1), _FOLD
    )
    noise, good, *energies = coarse.unbind(1)
    facts = [
        batch["redshift"] - 3.3,
        (batch["resolution_kms"] / 15).square(),
        (grid.PASSBAND_S_KM - batch["cutoff_s_km"]) * 15,
        batch["contaminated"].float(),
    ]
    rest = [(noise.log() + 4) * good, good, *((energy + 0.1).log() for energy in energies), *facts]
    folded = [field.unflatten(1, (-1, _FOLD)) for field in fine]
    x = torch.cat([*folded, torch.stack(torch.broadcast_tensors(*rest), dim=2)], dim=2)
    return x[:, None].permute(0, 3, 1, 2)


def _clear_of_gaps(good: Tensor) -> Tensor:
    """One where the three pixels to either side are good too."""
    for lag in (1, 2, 3):
        good = good[:, lag:] * good[:, :-lag]
    return functional.pad(good, (3, 3))


def _second_difference(values: Tensor, lag: int) -> Tensor:
    inner = (values[:, 2 * lag :] + values[:, : -2 * lag]).sub_(values[:, lag:-lag], alpha=2)
    return functional.pad(inner, (lag, lag))


def _quantiles(raw: Tensor) -> Tensor:
    """Kelvin along axis 1, in order: the median, and positive steps outwards from it."""
    steps = 0.2 * functional.softplus(raw)
    below, above = steps[:, :MEDIAN].flip(1).cumsum(1).flip(1), steps[:, MEDIAN + 1 :].cumsum(1)
    median = 0.25 * raw[:, MEDIAN : MEDIAN + 1] + math.log(_TYPICAL_K)
    return torch.cat([median - below, median, median + above], dim=1).exp()
