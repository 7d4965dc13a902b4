"""The paper's convolution and max pooling, fused for CPUs.

torch's kernels vectorise over channels, and with only two they take a quarter of a training step.
These vectorise along the sightline. `PooledConv` has the plain definition.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from hpcml.forest.paper_network import TAPS

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
_ZERO = np.float32(0)


class Peaks(torch.autograd.Function):
    """From flux (sightlines, pixels) and weights (channels, 5) to (sightlines, channels, pixels − 8)."""

    @staticmethod
    def forward(ctx: Any, flux: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.flux = flux.contiguous().numpy()
        peaks, ctx.winners = _forward(ctx.flux, weight.detach().numpy(), bias.detach().numpy())
        return torch.from_numpy(peaks)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        d_weight, d_bias = _backward(ctx.flux, ctx.winners, gradients[0].contiguous().numpy())
        return None, torch.from_numpy(d_weight).float(), torch.from_numpy(d_bias).float()


@_compiled
def _forward(flux: np.ndarray, weight: np.ndarray, bias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest filtered value in each window, and its place there."""
    filtered = np.empty(flux.shape[1] - TAPS + 1, np.float32)
    shape = len(flux), len(weight), len(filtered) - TAPS + 1
    peaks, winners = np.empty(shape, np.float32), np.empty(shape, np.uint8)
    for row in range(len(flux)):
        for channel in range(len(weight)):
            _filter(flux[row], weight[channel], bias[channel], filtered)
            _pool(filtered, peaks[row, channel], winners[row, channel])
    return peaks, winners


@_compiled
def _filter(flux: np.ndarray, weight: np.ndarray, bias: float, filtered: np.ndarray) -> None:
    for pixel in range(len(filtered)):
        total = bias
        for tap in range(TAPS):
            total += weight[tap] * flux[pixel + tap]
        filtered[pixel] = total


@_compiled
def _pool(filtered: np.ndarray, peaks: np.ndarray, winners: np.ndarray) -> None:
    for pixel in range(len(peaks)):
        peak, winner = filtered[pixel], 0
        for place in range(1, TAPS):
            higher = filtered[pixel + place] > peak
            peak, winner = filtered[pixel + place] if higher else peak, place if higher else winner
        peaks[pixel], winners[pixel] = peak, winner


@_compiled
def _backward(flux: np.ndarray, winners: np.ndarray, d_peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, channels, _ = winners.shape
    d_weight, d_bias = np.zeros((channels, TAPS)), np.zeros(channels)
    d_filtered = np.empty(flux.shape[1] - TAPS + 1, np.float32)
    for row in range(rows):
        for channel in range(channels):
            d_filtered[:] = 0
            for place in range(TAPS):
                _route(d_peaks[row, channel], winners[row, channel], place, d_filtered[place:])
            d_bias[channel] += d_filtered.sum()
            for tap in range(TAPS):
                d_weight[channel, tap] += _dot(d_filtered, flux[row, tap:])
    return d_weight, d_bias


@_compiled
def _route(d_peaks: np.ndarray, winners: np.ndarray, place: int, d_filtered: np.ndarray) -> None:
    for pixel in range(len(d_peaks)):
        d_filtered[pixel] += d_peaks[pixel] if winners[pixel] == place else _ZERO


@_compiled
def _dot(first: np.ndarray, second: np.ndarray) -> np.float32:
    total = _ZERO
    for pixel in range(len(first)):
        total += first[pixel] * second[pixel]
    return total
