"""All that follows the convolution in a squeeze-and-excitation stage, fused for training on a CPU.

Stock torch makes a dozen passes over a stage's full-size maps, and the gate's tiny layers cost far more to
launch than to compute: together that is half of a training step. This makes three passes, and never stores
the normalised map. `SqueezeExciteStage` has the plain definition.

Maps are (examples, rows, columns, channels); the innermost loops run over channels, and so vectorise.
They are float32 or bfloat16. NumPy lacks the second, so its bits are held as uint16. Unsigned indices spare
numba a check for negative ones.
"""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor, nn

from hpcml.reionization.networks import gate_kernel

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")
_ZERO = np.float32(0)


def stage(x: Tensor, convolution: Any, norm: nn.BatchNorm2d, gate: nn.Sequential) -> Tensor:
    """For (N, C, H, W) maps, in training."""
    # torch would make another pass for the gradient of this bias. `_spread` sums it on its way.
    bias = convolution.bias.detach()
    maps = nn.functional.conv2d(x, convolution.weight, bias, padding=convolution.padding)
    narrow, _, widen, _ = gate
    parameters = norm.weight, norm.bias, narrow.weight, narrow.bias, widen.weight, widen.bias
    return _Excite.apply(maps, norm, convolution.bias, *parameters)


def _bits(maps: Tensor) -> np.ndarray:
    maps = maps.detach().view(torch.uint16 if maps.dtype == torch.bfloat16 else torch.float32)
    return np.ascontiguousarray(maps.numpy().transpose(0, 2, 3, 1))


def _tensor(bits: np.ndarray) -> Tensor:
    maps = torch.from_numpy(bits.transpose(0, 3, 1, 2))
    return maps.view(torch.bfloat16) if maps.dtype == torch.uint16 else maps


class _Excite(torch.autograd.Function):
    @staticmethod
    @np.errstate(all="ignore")  # As in torch, a member that diverges shows it in its loss.
    def forward(ctx: Any, maps: Tensor, norm: Any, _convolution_bias: Tensor, *parameters: Tensor) -> Tensor:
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
        layers = narrow, widen.T.copy()
        hidden, gate = gate_kernel.forward(means, scale, shift, *layers, narrow_bias, widen_bias)
        pooled, winners, corners = _pool(bits, scale, shift, gate)
        ctx.maps = bits, winners, corners
        ctx.norm = mean, inverse_std, scale, gate
        ctx.gate = means, scale, shift, *layers, hidden, gate
        return _tensor(pooled)

    @staticmethod
    @np.errstate(all="ignore")
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        bits, winners, corners = ctx.maps
        mean, inverse_std, scale, gate = ctx.norm
        d_pooled = _bits(gradients[0])
        d_squeezed, d_scale, d_bias, d_gate = gate_kernel.backward(
            *_pooled_sums(d_pooled, winners), *ctx.gate
        )
        d_weight = (d_scale - mean * d_bias) * inverse_std

        # Batch norm's gradient at an active cell is linear in its value, plus what pooling routes there.
        share = -scale * (len(scale) / bits.size)
        slope = share * inverse_std * d_weight
        d_maps, d_columns = _spread(
            bits, d_pooled, corners, d_squeezed, scale, gate, slope, share * d_bias - slope * mean
        )
        return _tensor(d_maps), None, *map(torch.from_numpy, (d_columns.sum(0), d_weight, d_bias, *d_gate))


@numba.njit(forceinline=True)
def _widen(bits: Any) -> Any:
    if isinstance(bits, np.float32):
        return bits
    return np.uint32(np.uint32(bits) << np.uint32(16)).view(np.float32)


@numba.njit(forceinline=True)
def _narrow(value: Any, like: Any) -> Any:
    if isinstance(like, np.float32):
        return np.float32(value)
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
    # Down the columns first, since additions to one total would each wait for the last.
    lines = maps.reshape(examples, rows, -1)
    sums, square_sums = np.empty(lines.shape[2], np.float32), np.empty(lines.shape[2], np.float32)
    for n in range(examples):
        sums[:] = square_sums[:] = _ZERO
        for i in range(rows):
            for k in range(columns * channels):
                active = _relu(lines[n, i, k])
                sums[k] += active
                square_sums[k] += active * active
        for j in range(columns):
            for c in range(channels):
                means[n, c] += sums[np.uintp(j * channels + c)]
                squares[n, c] += square_sums[np.uintp(j * channels + c)]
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
    maps: np.ndarray, scale: np.ndarray, shift: np.ndarray, gate: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Also gives each winner's value before it is scaled, and its corner of the window."""
    examples, rows, columns, channels = maps.shape
    shape = examples, rows // 2, columns // 2, channels
    pooled, winners = np.empty(shape, maps.dtype), np.empty(shape, maps.dtype)
    corners, like = np.empty(shape, np.uint16), maps.dtype.type(0)
    for n, i, j in np.ndindex(shape[:3]):
        top, low, left, right = np.uintp(2 * i), np.uintp(2 * i + 1), np.uintp(2 * j), np.uintp(2 * j + 1)
        for c in range(channels):
            best, where = _relu(maps[n, top, left, c]), np.int32(0)
            best, where = _higher(best, where, _relu(maps[n, top, right, c]), 1, scale[c])
            best, where = _higher(best, where, _relu(maps[n, low, left, c]), 2, scale[c])
            best, where = _higher(best, where, _relu(maps[n, low, right, c]), 3, scale[c])
            pooled[n, i, j, c] = _narrow((scale[c] * best + shift[c]) * gate[n, c], like)
            winners[n, i, j, c], corners[n, i, j, c] = _narrow(best, like), where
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
    d_squeezed: np.ndarray,
    scale: np.ndarray,
    gate: np.ndarray,
    slope: np.ndarray,
    intercept: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The gradient of the maps, and its sum in each column and channel."""
    examples, rows, columns, channels = maps.shape
    d_maps, gain, offset = np.empty_like(maps), np.empty_like(scale), np.empty_like(scale)
    lines, sums = d_maps.reshape(examples, rows, -1), np.zeros(columns * channels, np.float32)
    like = maps.dtype.type(0)
    for n in range(examples):
        for c in range(channels):
            gain[c] = scale[c] * gate[n, c]
            offset[c] = intercept[c] + scale[c] * d_squeezed[n, c] / np.float32(rows * columns)
        for i in range(rows):
            row = np.uintp(min(i // 2, rows // 2 - 1))
            for j in range(columns):
                column = np.uintp(min(j // 2, columns // 2 - 1))
                # An odd last row or column is in no window.
                here = np.uint16(2 * (i % 2) + j % 2 if row == i // 2 and column == j // 2 else 4)
                for c in range(channels):
                    value, routed = _widen(maps[n, i, j, c]), gain[c] * _widen(d_pooled[n, row, column, c])
                    routed = routed if corners[n, row, column, c] == here else _ZERO
                    total = offset[c] + slope[c] * value + routed
                    d_maps[n, i, j, c] = _narrow(total if value > _ZERO else _ZERO, like)
        for i in range(rows):
            for k in range(columns * channels):
                sums[k] += _widen(lines[n, i, k])
    return d_maps, sums.reshape(columns, channels)
