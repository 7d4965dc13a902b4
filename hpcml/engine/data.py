"""A split's examples, resident on the device."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.engine.task import Batch, Task
from hpcml.errors import InputError
from hpcml.stores.store import Store


def concatenate(batches: Sequence[Batch]) -> Batch:
    """Empties the batches as it goes, so that only one tensor exists twice at a time."""
    return {name: torch.cat([batch.pop(name) for batch in batches]) for name in list(batches[0])}


@dataclass(frozen=True)
class Examples:
    task: Task
    split: str
    tensors: Batch

    @classmethod
    def load(cls, task: Task, store: Store, split: str, device: torch.device) -> "Examples":
        rows = task.rows(split, store.rows(split))
        if len(rows) == 0:
            raise InputError(f"the {split} split of {store.path} is empty")
        blocks = []
        for block in store.blocks(task.arrays, rows):
            values = {name: torch.as_tensor(store.read(name, block), device=device) for name in task.arrays}
            blocks.append(
                dict(task.examples(values, Draws.of(torch.as_tensor(block, device=device), "rows")))
            )
        return cls(task, split, concatenate(blocks))

    def __len__(self) -> int:
        return len(next(iter(self.tensors.values())))

    @property
    def device(self) -> torch.device:
        return next(iter(self.tensors.values())).device

    @property
    def values_per_example(self) -> int:
        return sum(tensor[0].numel() for tensor in self.tensors.values())

    def batch(self, numbers: Tensor, draws: Draws) -> Batch:
        examples = {name: tensor.index_select(0, numbers) for name, tensor in self.tensors.items()}
        return self.task.batch(examples, draws)

    def fixed_batch(self, numbers: Tensor) -> Batch:
        """The same in every epoch, member and run, so that their scores can be compared."""
        return self.batch(numbers, Draws.of(numbers, "fixed", self.split))

    def evaluation_batches(self, batch_size: int) -> Sequence[Tensor]:
        """The numbers of all examples, in order. Without gradients, a few training batches fit at once."""
        return torch.arange(len(self), device=self.device).split(2 * batch_size)

    def shuffled(self, *context: int | str) -> Tensor:
        """Shape (2, examples): every example's number, in random order, and the key of its draws."""
        keys, numbers = Draws.of(torch.arange(len(self), device=self.device), *context).keys.sort()
        return torch.stack([numbers, keys])
