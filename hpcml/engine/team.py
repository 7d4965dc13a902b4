"""The workers that share each batch of a member. Without DDP it is a team of one."""

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from hpcml.engine import hardware


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def here(cls, use_gpu: bool, distributed: bool) -> "Team":
        device = hardware.device(use_gpu)
        return cls(device, dist.get_rank(), dist.get_world_size()) if distributed else cls(device)

    @property
    def leads(self) -> bool:
        """The leader alone reads and writes the member's folder."""
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This worker's part of `count` examples. Parts differ in length by one at most."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def total(self, value: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(value)
        return value

    def from_leader[T](self, value: T) -> T:
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, src=0)
        return box[0]

    def synchronise_buffers(self, model: nn.Module) -> None:
        if self.size > 1:
            for buffer in model.buffers():
                dist.broadcast(buffer, src=0)

    def parallel(self, module: nn.Module) -> nn.Module:
        if self.size == 1:
            return module
        # Looking for unused parameters also stops DDP from regrouping gradients after the first step,
        # which would make that step round differently after a resume.
        return DistributedDataParallel(module, find_unused_parameters=True)
