"""A split's examples, resident on the device."""

import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.engine.task import Batch, Task
from hpcml.errors import InputError
from hpcml.stores.store import Store

PROBE_EXAMPLES = 64
"""Enough to try a shortcut on."""
_GPU_EVALUATION_VALUES = 2**20

Selections = Generator[Tensor, None, None]
"""One for each step, of shape (2, batch size): where its examples are, and the keys of their draws."""


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Empties the batches as it goes, so that only one tensor exists twice at a time."""
    return {name: torch.cat([batch.pop(name) for batch in batches]) for name in list(batches[0])}


def count_of(batch: Batch) -> int:
    return len(next(iter(batch.values())))


def in_parts(batch: Batch, size: int, device: torch.device) -> Iterator[Batch]:
    for start in range(0, count_of(batch), size):
        yield {name: tensor[start : start + size].to(device) for name, tensor in batch.items()}


def shuffled(numbers: Tensor, *context: int | str) -> Tensor:
    """Shape (2, len(numbers)): their positions in random order, and the keys of their draws."""
    keys, positions = Draws.of(numbers, *context).keys.sort()
    return torch.stack([positions, keys])


@dataclass(frozen=True)
class Source:
    """The rows of a split, and how they become examples."""

    task: Task
    store: Store
    split: str
    rows: np.ndarray
    device: torch.device

    @classmethod
    def of(cls, task: Task, store: Store, split: str, device: torch.device) -> "Source":
        rows = task.rows(split, store.rows(split))
        if len(rows) == 0:
            raise InputError(f"the {split} split of {store.path} is empty")
        return cls(task, store, split, rows, device)

    def only(self, rows: np.ndarray) -> "Source":
        return replace(self, rows=rows)

    def blocks(self) -> list[np.ndarray]:
        return list(self.store.blocks(self.task.arrays, self.rows))

    def read(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: self.store.read(name, rows) for name in self.task.arrays}

    def examples(self, rows: np.ndarray, values: Mapping[str, np.ndarray] | None = None) -> Batch:
        """`values` are those of the rows, if they have been read already."""
        values = values or self.read(rows)
        tensors = {name: torch.as_tensor(array, device=self.device) for name, array in values.items()}
        return dict(self.task.examples(tensors, Draws.of(torch.as_tensor(rows, device=self.device), "rows")))


@dataclass(frozen=True)
class Examples:
    task: Task
    split: str
    tensors: Batch
    first: int = 0
    """The number, within the split, of the first one."""

    @classmethod
    def load(cls, task: Task, store: Store, split: str, device: torch.device) -> "Examples":
        """However large the split is."""
        return cls.gather(Source.of(task, store, split, device))

    @classmethod
    def gather(cls, source: Source, first_block: Batch | None = None) -> "Examples":
        """Each block goes straight to its place, so that the data is never held twice."""
        tensors: Batch = {}
        filled, rows_left = 0, len(source.rows)
        for index, rows in enumerate(source.blocks()):
            block = first_block if first_block and index == 0 else source.examples(rows)
            count = count_of(block)
            for name, values in block.items():
                if name not in tensors or len(tensors[name]) < filled + count:
                    # Only once, unless later rows give more examples than these.
                    shape = filled + math.ceil(count * rows_left / len(rows)), *values.shape[1:]
                    tensors.setdefault(name, values.new_empty(0)).resize_(shape)
                tensors[name][filled : filled + count] = values
            filled, rows_left = filled + count, rows_left - len(rows)
        return cls(source.task, source.split, {name: tensor[:filled] for name, tensor in tensors.items()})

    def __len__(self) -> int:
        return count_of(self.tensors)

    @property
    def device(self) -> torch.device:
        return next(iter(self.tensors.values())).device

    @property
    def values_per_example(self) -> int:
        return sum(tensor[0].numel() for tensor in self.tensors.values())

    @property
    def largest_batch(self) -> int:
        return len(self)

    def sample(self, count: int, context: str) -> "Examples":
        """Resident examples to pick `count` from: here, all of them."""
        return self

    def select(self, positions: Tensor) -> Batch:
        return {name: tensor.index_select(0, positions) for name, tensor in self.tensors.items()}

    def batch(self, positions: Tensor, draws: Draws) -> Batch:
        return self.task.batch(self.select(positions), draws)

    def fixed_batch(self, positions: Tensor) -> Batch:
        """The same in every epoch, member and run, so that their scores can be compared."""
        return self.batch(positions, Draws.of(positions + self.first, "fixed", self.split))

    def evaluation_batches(self, batch_size: int) -> Sequence[Tensor]:
        """The positions of all examples, in order. Without gradients, a few training batches fit at once."""
        batches = 2
        if self.device.type == "cuda":  # Small ones would leave it waiting for kernel launches.
            batches = min(16, max(2, _GPU_EVALUATION_VALUES // (batch_size * self.values_per_example)))
        return torch.arange(len(self), device=self.device).split(batches * batch_size)

    def fixed_batches(self, batch_size: int, rank: int = 0, workers: int = 1) -> Iterator[Batch]:
        """One worker's share of all examples, in order."""
        return map(self.fixed_batch, self.evaluation_batches(batch_size)[rank::workers])

    def shuffled(self, *context: int | str) -> Tensor:
        return shuffled(torch.arange(len(self), device=self.device), *context)

    def selections(self, seed: int, batch_size: int, first_step: int, until_epoch: int) -> Selections:
        """Every step has a whole batch; the few examples left over differ from epoch to epoch."""
        steps = len(self) // batch_size
        for epoch in range(first_step // steps, until_epoch):
            order = self.shuffled(seed, epoch)
            for step in range(max(0, first_step - epoch * steps), steps):
                yield order[:, step * batch_size : (step + 1) * batch_size]
