"""All that follows the convolution in a squeeze-and-excitation stage, fused for bfloat16 training on a CPU.

Stock torch makes a dozen passes over a stage's full-size maps, and the gate's tiny layers cost far more to
launch than to compute: together that is half of a training step. This makes three passes, and never stores
the normalised map. `SqueezeExciteStage` has the plain definition.

Maps are (examples, rows, columns, channels); the innermost loops run over channels, and so vectorise.
NumPy has no bfloat16, so maps hold its bits as uint16.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_ZERO = np.float32(0)


def excite(maps: Tensor, norm: nn.BatchNorm2d, gate: nn.Sequential) -> Tensor:
    """For (N, C, H, W) maps, in training."""
    narrow, _, widen, _ = gate
    parameters = norm.weight, norm.bias, narrow.weight, narrow.bias, widen.weight, widen.bias
    return _Excite.apply(maps, norm, *parameters)


def _bits(maps: Tensor) -> np.ndarray:
    return np.ascontiguousarray(maps.detach().view(torch.uint16).numpy().transpose(0, 2, 3, 1))


def _tensor(bits: np.ndarray) -> Tensor:
    return torch.from_numpy(bits.transpose(0, 3, 1, 2)).view(torch.bfloat16)


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """By torch, since NumPy's would ignore the member's number of threads. `out` keeps autocast away."""
    result = np.empty((len(left), right.shape[1]), np.float32)
    torch.mm(torch.from_numpy(left), torch.from_numpy(right), out=torch.from_numpy(result))
    return result


class _Excite(torch.autograd.Function):
    @staticmethod
    @np.errstate(all="ignore")  # As in torch, a member that diverges shows it in its loss.
    def forward(ctx: Any, maps: Tensor, norm: Any, *parameters: Tensor) -> Tensor:
        weight, bias, narrow, narrow_bias, widen, widen_bias = (one.detach().numpy() for one in parameters)
        bits, count = _bits(maps), maps.numel() // len(weight)
        means, mean, variance = _moments(bits)
        unbiased = variance * (count / (count - 1))
        for running, new in (norm.running_mean.numpy(), mean), (norm.running_var.numpy(), unbiased):
            running += norm.momentum * (new - running)
        norm.num_batches_tracked.numpy()[...] += 1

        inverse_std = 1 / np.sqrt(variance + norm.eps)
        scale = weight * inverse_std
        shift = bias - mean * scale
        squeezed = means * scale + shift
        hidden = np.maximum(_product(squeezed, narrow.T) + narrow_bias, 0)
        gate = 1 / (1 + np.exp(-widen_bias - _product(hidden, widen.T)))
        pooled, winners, corners = _pool(bits, scale * gate, shift * gate)
        ctx.maps = bits, winners, corners
        ctx.norm = means, mean, inverse_std, scale, shift
        ctx.gate = squeezed, narrow, hidden, widen, gate
        return _tensor(pooled)

    @staticmethod
    @np.errstate(all="ignore")
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        bits, winners, corners = ctx.maps
        means, mean, inverse_std, scale, shift = ctx.norm
        squeezed, narrow, hidden, widen, gate = ctx.gate
        d_pooled = _bits(gradients[0])
        sums, weighted_sums = _pooled_sums(d_pooled, winners)

        d_logit = (scale * weighted_sums + shift * sums) * gate * (1 - gate)
        d_hidden = _product(d_logit, widen) * (hidden > 0)
        d_squeezed = _product(d_hidden, narrow)
        d_bias = (d_squeezed + gate * sums).sum(0)
        d_weight = ((d_squeezed * means + gate * weighted_sums).sum(0) - mean * d_bias) * inverse_std

        # Batch norm's gradient at an active cell is linear in its value, plus what pooling routes there.
        examples, rows, columns, _ = bits.shape
        slope = -scale * inverse_std * d_weight / (examples * rows * columns)
        offsets = (d_squeezed - d_bias / examples) * (scale / (rows * columns)) - slope * mean
        d_maps = _spread(bits, d_pooled, corners, scale * gate, slope, offsets)
        d_gate = _product(d_hidden.T, squeezed), d_hidden.sum(0), _product(d_logit.T, hidden), d_logit.sum(0)
        return _tensor(d_maps), None, *map(torch.from_numpy, (d_weight, d_bias, *d_gate))


@numba.njit(inline="always")
def _widen(bits: Any) -> Any:
    return np.uint32(np.uint32(bits) << np.uint32(16)).view(np.float32)


@numba.njit(inline="always")
def _narrow(value: Any) -> Any:
    return np.uint16((np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16))


@numba.njit(inline="always")
def _relu(bits: Any) -> Any:
    value = _widen(bits)
    return _ZERO if value < _ZERO else value  # Unlike max, this lets NaN through.


@numba.njit(inline="always")
def _higher(best: Any, corner: Any, other: Any, other_corner: int, scale: Any) -> Any:
    """After normalisation, whose scale may be negative."""
    return (other, np.int32(other_corner)) if scale * other > scale * best else (best, corner)


@_compiled
def _moments(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """After ReLU: the mean of each map, and each channel's mean and variance."""
    examples, rows, columns, channels = maps.shape
    means, squares = np.zeros((examples, channels), np.float32), np.zeros((examples, channels), np.float32)
    for n, i, j in np.ndindex(examples, rows, columns):
        for c in range(channels):
            active = _relu(maps[n, i, j, c])
            means[n, c] += active
            squares[n, c] += active * active
    mean, square = np.zeros(channels), np.zeros(channels)
    for n in range(examples):
        for c in range(channels):
            means[n, c] /= np.float32(rows * columns)
            mean[c] += means[n, c]
            square[c] += squares[n, c]
    mean /= examples
    variance = np.maximum(square / (examples * rows * columns) - mean**2, 0)
    return means, mean.astype(np.float32), variance.astype(np.float32)


@_compiled
def _pool(
    maps: np.ndarray, scales: np.ndarray, shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Also gives each winner's value before it is scaled, and its corner of the window."""
    examples, rows, columns, channels = maps.shape
    shape = examples, rows // 2, columns // 2, channels
    pooled, winners, corners = (
        np.empty(shape, np.uint16),
        np.empty(shape, np.uint16),
        np.empty(shape, np.uint16),
    )
    for n, i, j in np.ndindex(shape[:3]):
        top_left, top_right = maps[n, 2 * i, 2 * j], maps[n, 2 * i, 2 * j + 1]
        low_left, low_right = maps[n, 2 * i + 1, 2 * j], maps[n, 2 * i + 1, 2 * j + 1]
        out, winner, corner, scale, shift = (
            pooled[n, i, j],
            winners[n, i, j],
            corners[n, i, j],
            scales[n],
            shifts[n],
        )
        for c in range(channels):
            best, where = _higher(_relu(top_left[c]), np.int32(0), _relu(top_right[c]), 1, scale[c])
            best, where = _higher(best, where, _relu(low_left[c]), 2, scale[c])
            best, where = _higher(best, where, _relu(low_right[c]), 3, scale[c])
            out[c], winner[c], corner[c] = _narrow(scale[c] * best + shift[c]), _narrow(best), where
    return pooled, winners, corners


@_compiled
def _pooled_sums(d_pooled: np.ndarray, winners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over each map: of the gradient, and of the gradient times the winner."""
    shape = winners.shape[0], winners.shape[3]
    sums, weighted_sums = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    for n, i, j in np.ndindex(winners.shape[:3]):
        for c in range(shape[1]):
            gradient = _widen(d_pooled[n, i, j, c])
            sums[n, c] += gradient
            weighted_sums[n, c] += gradient * _widen(winners[n, i, j, c])
    return sums, weighted_sums


@_compiled
def _spread(
    maps: np.ndarray,
    d_pooled: np.ndarray,
    corners: np.ndarray,
    scales: np.ndarray,
    slope: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    d_maps = np.empty_like(maps)
    for n, i in np.ndindex(maps.shape[:2]):
        row, scale, offset = min(i // 2, corners.shape[1] - 1), scales[n], offsets[n]
        for j in range(maps.shape[2]):
            column = min(j // 2, corners.shape[2] - 1)
            # An odd last row or column is in no window.
            here = np.int32(2 * (i % 2) + j % 2 if row == i // 2 and column == j // 2 else -1)
            cell, out = maps[n, i, j], d_maps[n, i, j]
            gradient, corner = d_pooled[n, row, column], corners[n, row, column]
            for c in range(maps.shape[3]):
                value, routed = _widen(cell[c]), scale[c] * _widen(gradient[c])
                total = offset[c] + slope[c] * value + (routed if corner[c] == here else _ZERO)
                out[c] = _narrow(total if value > _ZERO else _ZERO)
    return d_maps
