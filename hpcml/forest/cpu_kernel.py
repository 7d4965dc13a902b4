"""`forward.deposit` for CPUs, compiled by numba.

A Gaussian on a grid needs only two exponentials: each value is the last one times a ratio, and each ratio
is the last one times a constant. That recurrence runs for a block of lines at once, in vector registers.
"""

import math
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import torch
from torch import Tensor

BLOCK = 64
"""Lines that share a window: enough to fill the vectors, few enough that one hot pixel costs little."""
PIXELS_PER_THREAD = 2**18
"""Less work than this does not pay for starting a thread."""

# One flat scratch array, with these offsets, lets the compiler see that its parts do not overlap.
UP, DOWN, DECAY, ABOVE, BELOW, TOTAL, PEAK = range(0, 7 * BLOCK, BLOCK)

ONE, TWO = np.float32(1), np.float32(2)
FLOOR = np.float32(1e-15)
"""Keeps the far wings away from subnormal numbers, which many processors handle very slowly."""

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy")


def deposit(tau: Tensor, shift: Tensor, width: Tensor, window: float) -> Tensor:
    """As `forward.deposit` in float32, with each line followed to `window` widths, on torch's threads."""
    result = tau.new_empty(tau.shape)
    parts = max(1, min(torch.get_num_threads(), tau.numel() // PIXELS_PER_THREAD))
    arrays = (field.contiguous().numpy() for field in (result, tau, shift, width))
    first, *others = zip(*(np.array_split(array, parts) for array in arrays), strict=True)
    with ThreadPoolExecutor(parts) as pool:
        helping = [pool.submit(_deposit, *part, window) for part in others]
        _deposit(*first, window)
    for helper in helping:
        helper.result()
    return result


@_compiled
def _deposit(
    result: np.ndarray, tau: np.ndarray, shift: np.ndarray, width: np.ndarray, window: float
) -> None:
    rows, pixels = tau.shape
    scratch = np.zeros(7 * BLOCK, np.float32)
    nearest = np.empty(BLOCK, np.uint32)
    for row in range(rows):
        if not (_finite(tau[row]) and _finite(shift[row]) and _finite(width[row])):
            result[row] = np.nan
            continue
        # Margins keep the periodic wrap out of the inner loop.
        margin = math.ceil(window * _largest(width[row]))
        padded = np.zeros(pixels + 2 * margin, np.float32)
        wings = np.empty((margin, 2 * BLOCK), np.float32)
        for start in range(0, pixels, BLOCK):
            block = slice(start, start + BLOCK)
            reach = math.ceil(window * _largest(width[row, block]))
            _begin_lines(scratch, shift[row, block], width[row, block])
            for step in range(reach):
                _step_outwards(scratch, wings[step])
            _find_nearest(nearest, shift[row, block], start, pixels)
            _add_lines(padded, margin, nearest, tau[row, block], scratch, wings[:reach])
        _wrap(result[row], padded, margin)


@_compiled
def _begin_lines(scratch: np.ndarray, shift: np.ndarray, width: np.ndarray) -> None:
    """Start each profile at one in its nearest pixel, with the ratios that lead to the pixels beside it."""
    for line in range(len(shift)):
        twice_fraction = TWO * (shift[line] - np.rint(shift[line]))
        curvature = ONE / (width[line] * width[line])
        scratch[UP + line] = curvature * (twice_fraction - ONE)
        scratch[DOWN + line] = -curvature * (twice_fraction + ONE)
    # A loop of their own, since these calls are not vectorised and would hold back the rest.
    for line in range(len(shift)):
        scratch[UP + line] = math.exp(scratch[UP + line])
        scratch[DOWN + line] = math.exp(scratch[DOWN + line])
    for line in range(BLOCK):
        scratch[DECAY + line] = max(scratch[UP + line] * scratch[DOWN + line], FLOOR)
        scratch[ABOVE + line] = scratch[BELOW + line] = scratch[TOTAL + line] = ONE


@_compiled
def _step_outwards(scratch: np.ndarray, wings: np.ndarray) -> None:
    """Fill `wings` with each profile's next value above its centre, and then with the next below."""
    for line in range(BLOCK):
        above = max(scratch[ABOVE + line] * scratch[UP + line], FLOOR)
        below = max(scratch[BELOW + line] * scratch[DOWN + line], FLOOR)
        scratch[ABOVE + line] = wings[line] = above
        scratch[BELOW + line] = wings[BLOCK + line] = below
        scratch[TOTAL + line] += above + below
        scratch[UP + line] = max(scratch[UP + line] * scratch[DECAY + line], FLOOR)
        scratch[DOWN + line] = max(scratch[DOWN + line] * scratch[DECAY + line], FLOOR)


@_compiled
def _find_nearest(nearest: np.ndarray, shift: np.ndarray, start: int, pixels: int) -> None:
    for line in range(len(shift)):
        pixel = start + line + np.int64(np.rint(shift[line]))
        nearest[line] = pixel if 0 <= pixel < pixels else pixel % pixels


@_compiled
def _add_lines(
    padded: np.ndarray,
    margin: int,
    nearest: np.ndarray,
    tau: np.ndarray,
    scratch: np.ndarray,
    wings: np.ndarray,
) -> None:
    """Scale each profile to sum to its `tau`, and add it around its nearest pixel."""
    for line in range(len(tau)):
        scratch[PEAK + line] = tau[line] / scratch[TOTAL + line]
    for line in range(len(tau)):
        padded[margin + nearest[line]] += scratch[PEAK + line]
    for step in range(len(wings)):
        for line in range(BLOCK):
            wings[step, line] *= scratch[PEAK + line]
            wings[step, BLOCK + line] *= scratch[PEAK + line]
        above, below = padded[margin + step + 1 :], padded[margin - step - 1 :]
        for line in range(len(tau)):
            above[nearest[line]] += wings[step, line]
        for line in range(len(tau)):
            below[nearest[line]] += wings[step, BLOCK + line]


@_compiled
def _wrap(sightline: np.ndarray, padded: np.ndarray, margin: int) -> None:
    pixels, inside = len(sightline), padded[margin:]
    for pixel in range(pixels):
        sightline[pixel] = inside[pixel]
    for pixel in range(margin):
        sightline[(pixel - margin) % pixels] += padded[pixel]
        sightline[pixel % pixels] += inside[pixels + pixel]


@_compiled
def _finite(values: np.ndarray) -> bool:
    count = 0
    for index in range(len(values)):
        count += math.isfinite(values[index])
    return count == len(values)


@_compiled
def _largest(widths: np.ndarray) -> float:
    # Positive floats sort as their bits do, and only the maximum of integers is vectorised.
    bits, largest = widths.view(np.int32), np.int32(0)
    for index in range(len(bits)):
        largest = max(largest, bits[index])
    return np.int32(largest).view(np.float32).item()
