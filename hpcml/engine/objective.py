"""A model with its task's loss, and the shortcuts that speed it up."""

from collections.abc import Collection
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.task import Batch, Task

KEYED_DROPOUT = "keyed_dropout"
CHANNELS_LAST = "channels_last"
FUSED_KERNELS = "fused_kernels"
BFLOAT16 = "bfloat16"


class Fusable(nn.Module):
    """A layer that has a kernel of its own for training on a CPU, and uses it while `fused` is set."""

    fused = False


@dataclass
class _Masks:
    """Shared by a model's dropout layers. It has draws only during a forward pass."""

    draws: Draws | None = None
    drawn: int = 0


class _KeyedDropout(nn.Dropout):
    """Dropout whose mask follows the example, whichever worker it falls to."""

    masks: _Masks

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.p == 0:
            return input
        draws = self.masks.draws
        if draws is None or len(input) != len(draws.keys):
            raise RuntimeError("keyed dropout needs examples along the first axis, and no recomputation")
        self.masks.drawn += 1
        bits = draws.bits(f"dropout {self.masks.drawn}", *input.shape[1:], dtype=torch.int16)
        return input * (bits >= int(self.p * 2**16) - 2**15) / (1 - self.p)


def lay_out(model: nn.Module, shortcuts: Collection[str]) -> None:
    """Convolutions give their results the layout of their weights."""
    layout = torch.channels_last if CHANNELS_LAST in shortcuts else torch.contiguous_format
    for parameter in model.parameters():
        if parameter.dim() == 4:
            parameter.data = parameter.data.clone(memory_format=layout)


class Objective(nn.Module):
    """A module, so that DDP sees the whole loss as one forward pass whatever methods the task calls."""

    def __init__(self, task: Task, model: nn.Module) -> None:
        super().__init__()
        self.task, self.model = task, model
        self.shortcuts: list[str] = []
        self.dropouts = [module for module in model.modules() if type(module) is nn.Dropout]
        self.fusables = [module for module in model.modules() if isinstance(module, Fusable)]
        self._masks = _Masks()

    def use(self, shortcuts: Collection[str]) -> None:
        if (CHANNELS_LAST in shortcuts) != (CHANNELS_LAST in self.shortcuts):
            lay_out(self.model, shortcuts)
        for module in self.dropouts:
            module.__class__ = _KeyedDropout if KEYED_DROPOUT in shortcuts else nn.Dropout
            vars(module)["masks"] = self._masks
        for layer in self.fusables:
            layer.fused = FUSED_KERNELS in shortcuts
        self.shortcuts = list(shortcuts)

    def autocast(self, device: torch.device) -> torch.autocast:
        return torch.autocast(device.type, torch.bfloat16, BFLOAT16 in self.shortcuts, cache_enabled=False)

    def forward(self, batch: Batch, draws: Draws) -> Tensor:
        """The loss of each example."""
        self._masks.draws, self._masks.drawn = draws, 0
        try:
            with self.autocast(draws.keys.device):
                losses = self.task.loss(self.model, batch)
        finally:
            self._masks.draws = None
        if losses.shape != draws.keys.shape:
            raise ValueError(
                f"the loss has the shape {[*losses.shape]}, not one value for each example: "
                "does the network's output have the shape of the truth?"
            )
        return losses.float()
