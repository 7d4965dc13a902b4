"""ReLU, batch norm, 2×2 max pooling and the mean over the map, fused for bfloat16 training on a CPU.

Stock torch makes a dozen passes over a stage's full-size maps, which is a third of a training step.
This makes three, and never stores the normalised map. `SqueezeExciteStage` has the plain definition.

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


def norm_and_pool(maps: Tensor, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The max pooling and the mean over the map of `norm(relu(maps))` in training, for (N, C, H, W) maps."""
    pooled, squeezed = _NormAndPool.apply(maps.permute(0, 2, 3, 1), norm.weight, norm.bias, norm)
    return pooled.permute(0, 3, 1, 2), squeezed


def _bits(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().view(torch.uint16).numpy()


def _tensor(bits: np.ndarray) -> Tensor:
    return torch.from_numpy(bits).view(torch.bfloat16)


class _NormAndPool(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> tuple[Tensor, Tensor]:
        bits, count = _bits(maps), maps.numel() // len(weight)
        means, squares = _moments(bits)
        mean = means.mean(axis=0, dtype=np.float64)
        variance = np.maximum(squares.mean(axis=0, dtype=np.float64) - mean**2, 0)
        norm.running_mean.lerp_(torch.from_numpy(mean).float(), norm.momentum)
        norm.running_var.lerp_(torch.from_numpy(variance * count / (count - 1)).float(), norm.momentum)
        norm.num_batches_tracked += 1

        inverse_std = 1 / np.sqrt(variance + norm.eps)
        scale = (weight.detach().numpy() * inverse_std).astype(np.float32)
        shift = (bias.detach().numpy() - mean * scale).astype(np.float32)
        pooled, winners, corners = _pool(bits, scale, shift)
        ctx.kept = bits, means, mean, inverse_std, scale, winners, corners
        return _tensor(pooled), torch.from_numpy(means * scale + shift)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        bits, means, mean, inverse_std, scale, winners, corners = ctx.kept
        d_pooled, d_squeezed = _bits(gradients[0]), gradients[1].numpy()
        d_bias, d_scale = d_squeezed.sum(axis=0), (d_squeezed * means).sum(axis=0)
        _add_pooled_sums(d_pooled, winners, d_bias, d_scale)
        d_weight = ((d_scale - mean * d_bias) * inverse_std).astype(np.float32)

        # Batch norm's gradient at an active cell is linear in its value, plus what pooling routes there.
        examples, rows, columns, _ = bits.shape
        slope = -scale * inverse_std * d_weight / (examples * rows * columns)
        offsets = scale * (d_squeezed - d_bias / examples) / (rows * columns) - slope * mean
        d_maps = _spread(bits, d_pooled, corners, scale, slope.astype(np.float32), offsets.astype(np.float32))
        return _tensor(d_maps), torch.from_numpy(d_weight), torch.from_numpy(d_bias), None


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
def _moments(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the mean square of each map, after ReLU."""
    examples, rows, columns, channels = maps.shape
    sums, squares = np.zeros((examples, channels), np.float32), np.zeros((examples, channels), np.float32)
    for n, i, j in np.ndindex(examples, rows, columns):
        cell, total, square = maps[n, i, j], sums[n], squares[n]
        for c in range(channels):
            active = _relu(cell[c])
            total[c] += active
            square[c] += active * active
    return sums / np.float32(rows * columns), squares / np.float32(rows * columns)


@_compiled
def _pool(
    maps: np.ndarray, scale: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Also gives each winner's value before normalisation, and its corner of the window."""
    examples, rows, columns, channels = maps.shape
    shape = examples, rows // 2, columns // 2, channels
    pooled, winners, corners = (
        np.empty(shape, np.uint16),
        np.empty(shape, np.float32),
        np.empty(shape, np.int32),
    )
    for n, i, j in np.ndindex(shape[:3]):
        top_left, top_right = maps[n, 2 * i, 2 * j], maps[n, 2 * i, 2 * j + 1]
        low_left, low_right = maps[n, 2 * i + 1, 2 * j], maps[n, 2 * i + 1, 2 * j + 1]
        out, winner, corner = pooled[n, i, j], winners[n, i, j], corners[n, i, j]
        for c in range(channels):
            best, where = _higher(_relu(top_left[c]), np.int32(0), _relu(top_right[c]), 1, scale[c])
            best, where = _higher(best, where, _relu(low_left[c]), 2, scale[c])
            best, where = _higher(best, where, _relu(low_right[c]), 3, scale[c])
            out[c], winner[c], corner[c] = _narrow(scale[c] * best + shift[c]), best, where
    return pooled, winners, corners


@_compiled
def _add_pooled_sums(
    d_pooled: np.ndarray, winners: np.ndarray, d_bias: np.ndarray, d_scale: np.ndarray
) -> None:
    for n, i, j in np.ndindex(winners.shape[:3]):
        gradient, winner = d_pooled[n, i, j], winners[n, i, j]
        for c in range(len(winner)):
            d_bias[c] += _widen(gradient[c])
            d_scale[c] += _widen(gradient[c]) * winner[c]


@_compiled
def _spread(
    maps: np.ndarray,
    d_pooled: np.ndarray,
    corners: np.ndarray,
    scale: np.ndarray,
    slope: np.ndarray,
    offsets: np.ndarray,
) -> np.ndarray:
    d_maps = np.empty_like(maps)
    for n, i in np.ndindex(maps.shape[:2]):
        row, offset = min(i // 2, corners.shape[1] - 1), offsets[n]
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
