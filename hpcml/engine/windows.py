"""Shuffling a stream of examples, a window at a time, in one buffer that never moves."""

import math
from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Tensor

from hpcml.engine.data import count_of, shuffled
from hpcml.engine.task import Batch


def windows(examples: int, batch_size: int, largest: int) -> list[range]:
    """An epoch in the fewest, and most even, runs of whole batches. The last also has what is left over."""
    steps, left_over = divmod(examples, batch_size)
    count = math.ceil(steps / ((largest - left_over) // batch_size))
    edges = [steps * window // count * batch_size for window in range(count)]
    return [range(start, stop) for start, stop in pairwise([*edges, examples])]


class ShuffleBuffer:
    """Each batch's slots take in examples of the next window as soon as its step is done.

    So reading is spread over the steps, and a window can be nearly as large as the buffer. Which slot an
    example gets depends on where training was resumed, but no batch does.
    """

    def __init__(self, tensors: Batch, pieces: Iterator[tuple[int, Batch]], largest_piece: int) -> None:
        """`pieces` gives consecutive examples, with the number of the first."""
        self._tensors, self._pieces, self._largest_piece = tensors, pieces, largest_piece
        self._ring = torch.arange(count_of(tensors), device=next(iter(tensors.values())).device)
        """The slots, in the order in which they fall free and are filled."""
        self._numbers = torch.empty_like(self._ring)
        """Of the example in each slot."""
        self._filled = self._freed = 0

    def window(self, size: int, batch_size: int, done: int, *context: int) -> Iterator[Tensor]:
        """The next `size` examples, shuffled: each batch's slots and keys, but for the first `done`."""
        self._fill()
        places, end = self._places(self._freed, size), self._freed + size
        slots = self._ring[places]
        order, keys = shuffled(self._numbers[slots], *context)
        selections = torch.stack([slots[order], keys])
        self._ring[places] = selections[0]
        for start in range(done * batch_size, size - batch_size + 1, batch_size):
            self._freed = end - size + start
            self._fill()
            yield selections[:, start : start + batch_size]
        self._freed = end

    def _places(self, start: int, count: int) -> Tensor:
        return torch.arange(start, start + count, device=self._ring.device) % len(self._ring)

    def _fill(self) -> None:
        while self._filled + self._largest_piece <= self._freed + len(self._ring):
            if (piece := next(self._pieces, None)) is None:
                return
            self._put(*piece)
            del piece  # Before the next is made.

    def _put(self, first: int, examples: Batch) -> None:
        count = count_of(examples)
        slots = self._ring[self._places(self._filled, count)]
        self._numbers[slots] = torch.arange(first, first + count, device=slots.device)
        for name, tensor in self._tensors.items():
            tensor.index_copy_(0, slots, examples[name])
        self._filled += count
