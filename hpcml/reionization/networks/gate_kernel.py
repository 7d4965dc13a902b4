"""The two tiny layers of a squeeze-and-excitation gate, for `kernel`, an example at a time.

The gate's input is the maps' `means` (examples, channels), after batch norm's `scale` and `shift`.
Both layers' weights are (units, channels), so that the innermost loops vectorise.
"""

import numba
import numpy as np
from numpy import ndarray

_compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc"})
_ZERO, _ONE = np.float32(0), np.float32(1)


@_compiled
def forward(
    means: ndarray,
    scale: ndarray,
    shift: ndarray,
    narrow: ndarray,
    widen: ndarray,
    narrow_bias: ndarray,
    widen_bias: ndarray,
) -> tuple[ndarray, ndarray]:
    """The hidden units, and the gate."""
    units, channels = narrow.shape
    hidden, gate = np.empty((len(means), units), np.float32), np.zeros_like(means)
    for n in range(len(means)):
        for unit in range(units):
            total = narrow_bias[unit]
            for c in range(channels):
                total += narrow[unit, c] * (means[n, c] * scale[c] + shift[c])
            hidden[n, unit] = active = _ZERO if total < _ZERO else total
            for c in range(channels):
                gate[n, c] += active * widen[unit, c]
        for c in range(channels):
            gate[n, c] = _ONE / (_ONE + np.exp(-gate[n, c] - widen_bias[c]))
    return hidden, gate


@_compiled
def backward(
    sums: ndarray,
    weighted_sums: ndarray,
    means: ndarray,
    scale: ndarray,
    shift: ndarray,
    narrow: ndarray,
    widen: ndarray,
    hidden: ndarray,
    gate: ndarray,
) -> tuple[ndarray, ndarray, ndarray, tuple[ndarray, ...]]:
    """Gradients of the gate's input, of `scale`, of `shift`, and of the layers' parameters as torch has them.

    The sums are over each pooled map: of its gradient, and of that times the value before it was scaled.
    """
    units, channels = narrow.shape
    d_squeezed, d_narrow, d_widen = np.zeros_like(means), np.zeros_like(narrow), np.zeros_like(widen)
    d_scale, d_shift, d_logit = np.zeros_like(scale), np.zeros_like(scale), np.zeros_like(scale)
    d_narrow_bias, d_widen_bias = np.zeros(units, np.float32), np.zeros_like(scale)
    for n in range(len(means)):
        for c in range(channels):
            d_gate = scale[c] * weighted_sums[n, c] + shift[c] * sums[n, c]
            d_logit[c] = d_gate * gate[n, c] * (_ONE - gate[n, c])
            d_widen_bias[c] += d_logit[c]
        for unit in range(units):
            active, d_unit = hidden[n, unit], _ZERO
            for c in range(channels):
                d_unit += d_logit[c] * widen[unit, c]
                d_widen[unit, c] += d_logit[c] * active
            d_unit *= active > _ZERO
            d_narrow_bias[unit] += d_unit
            for c in range(channels):
                d_narrow[unit, c] += d_unit * (means[n, c] * scale[c] + shift[c])
                d_squeezed[n, c] += d_unit * narrow[unit, c]
        for c in range(channels):
            d_shift[c] += d_squeezed[n, c] + gate[n, c] * sums[n, c]
            d_scale[c] += d_squeezed[n, c] * means[n, c] + gate[n, c] * weighted_sums[n, c]
    return d_squeezed, d_scale, d_shift, (d_narrow, d_narrow_bias, d_widen.T.copy(), d_widen_bias)
