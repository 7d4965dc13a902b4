"""Random numbers that are a pure function of (seed, epoch, example).

Each example has a 64-bit key, and its numbers are the SplitMix64 sequence (Steele, Lea and Flood 2014)
that starts there. With no generator state there is nothing to checkpoint or to capture in a CUDA graph,
and an example gets the same numbers whatever its batch, worker or device.
"""

import hashlib
import math
from dataclasses import dataclass

import torch
from torch import Tensor

_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


def derive_seed(*parts: int | str) -> int:
    """A 63-bit seed, unrelated to that of any other `parts`."""
    return int.from_bytes(hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()) >> 1


def _xor_shift(state: Tensor, bits: int) -> Tensor:
    # torch shifts signed integers arithmetically; the mask makes the shift logical.
    return state.bitwise_xor_((state >> bits).bitwise_and_((1 << 64 - bits) - 1))


def _mix(state: Tensor) -> Tensor:
    for bits, multiplier in _ROUNDS:
        _xor_shift(state, bits).mul_(multiplier)
    return _xor_shift(state, 31)


@dataclass(frozen=True)
class Draws:
    """Random numbers for a batch. Results have shape (batch, *shape); different names are independent."""

    keys: Tensor

    @classmethod
    def of(cls, examples: Tensor, *context: int | str) -> "Draws":
        """For the examples with these numbers, in a context such as (seed, epoch)."""
        return cls(_mix(examples * _GOLDEN + derive_seed(*context)))

    def bits(self, name: str, *shape: int, dtype: torch.dtype = torch.int32) -> Tensor:
        """Uniform over all values of an integer type."""
        count = math.prod(shape)
        counters = torch.arange(math.ceil(count * dtype.itemsize / 8), device=self.keys.device)
        words = _mix((self.keys[:, None] + derive_seed(name)).add(counters, alpha=_GOLDEN)).view(dtype)
        return words[:, :count].reshape(len(self.keys), *shape)

    def uniform(self, name: str, *shape: int) -> Tensor:
        """Float32, strictly between 0 and 1."""
        return (self.bits(name, *shape) >> 9).float().add_(2**22 + 0.5).mul_(2**-23)

    def normal(self, name: str, *shape: int) -> Tensor:
        """Float32 with zero mean and unit variance, by the Box-Muller transform."""
        count = math.prod(shape)
        first, second = self.uniform(name, 2, (count + 1) // 2).unbind(1)
        radius, angle = first.log().mul_(-2).sqrt_(), second * math.tau
        pairs = torch.cat([angle.cos().mul_(radius), angle.sin().mul_(radius)], dim=1)
        return pairs[:, :count].reshape(len(self.keys), *shape)
