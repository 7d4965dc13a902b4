"""Choosing a dtype that torch can train on, and that keeps the values."""

import numpy as np

_FLOAT32 = np.finfo(np.float32)
_COARSE = 1e-3
"""Rounding may move a value by this fraction of the range of its place in the row."""
_NOISE = 1e-14
"""A range below this fraction of the values is float64's own rounding."""
_INTEGERS = ("uint8", "int8", "int16", "int32", "int64", "uint64")


def integer_dtype(dtype: np.dtype) -> str:
    """Torch has few operations on booleans and on the wider unsigned types."""
    return next(name for name in _INTEGERS if np.can_cast(dtype, name))


class Precision:
    """Watches blocks of rows go by, to tell whether float32 holds them."""

    def __init__(self) -> None:
        self.overflows = self.underflows = False
        self._all_whole = True
        self._low, self._high, self._error = np.array(np.inf), np.array(-np.inf), np.array(0.0)

    def add(self, block: np.ndarray) -> None:
        low, high = block.min(0).astype(float), block.max(0).astype(float)
        self._low, self._high = np.minimum(self._low, low), np.maximum(self._high, high)
        if np.can_cast(block.dtype, np.float32):
            return
        self.overflows |= bool(max(-low.min(), high.max()) > _FLOAT32.max)
        if not self.overflows:
            error = np.abs(block - block.astype(np.float32))
            self._error = np.maximum(self._error, error.max(0))
            self.underflows |= bool(((error > 0) & (np.abs(block) < _FLOAT32.tiny)).any())
            self._all_whole = self._all_whole and bool((block == block.round()).all())

    def damage(self) -> str | None:
        """What float32 would do to the values."""
        if self.overflows or self.underflows:
            return f"some values are too {'large' if self.overflows else 'small'} for float32"
        if self._all_whole and self._error.any():
            return "float32 would change its whole numbers"
        extent = self._high - self._low
        if ((self._error > _COARSE * extent) & (extent > _NOISE * np.abs(self._high))).any():
            return "float32 would blur the differences between rows"
        return None
