"""A model with its task's loss, and the shortcuts that speed it up."""

from collections.abc import Collection

import torch
from torch import Tensor, nn

from hpcml.engine.draws import Draws
from hpcml.engine.task import Batch, Task

KEYED_DROPOUT = "keyed_dropout"
CHANNELS_LAST = "channels_last"
BFLOAT16 = "bfloat16"


class Objective(nn.Module):
    """A module, so that DDP sees the whole loss as one forward pass whatever methods the task calls."""

    def __init__(self, task: Task, model: nn.Module) -> None:
        super().__init__()
        self.task, self.model = task, model
        self.shortcuts: list[str] = []
        self._dropouts = [module for module in model.modules() if type(module) is nn.Dropout]
        self._draws: Draws | None = None
        self._masks_drawn = 0

    def use(self, shortcuts: Collection[str]) -> None:
        if (CHANNELS_LAST in shortcuts) != (CHANNELS_LAST in self.shortcuts):
            layout = torch.channels_last if CHANNELS_LAST in shortcuts else torch.contiguous_format
            for parameter in self.model.parameters():
                if parameter.dim() == 4:
                    parameter.data = parameter.data.clone(memory_format=layout)
        for module in self._dropouts:
            vars(module).pop("forward", None)
            if KEYED_DROPOUT in shortcuts:
                vars(module)["forward"] = lambda x, module=module: self._drop(module, x)
        self.shortcuts = list(shortcuts)

    def autocast(self, device: torch.device) -> torch.autocast:
        return torch.autocast(device.type, torch.bfloat16, BFLOAT16 in self.shortcuts, cache_enabled=False)

    def forward(self, batch: Batch, draws: Draws) -> Tensor:
        """The loss of each example."""
        self._draws, self._masks_drawn = draws, 0
        try:
            with self.autocast(draws.keys.device):
                losses = self.task.loss(self.model, batch)
        finally:
            self._draws = None
        if losses.shape != draws.keys.shape:
            raise ValueError(
                f"Task.loss must give one value for each example, not the shape {[*losses.shape]}"
            )
        return losses.float()

    def _drop(self, module: nn.Dropout, x: Tensor) -> Tensor:
        """Dropout whose mask follows the example, whichever worker it falls to."""
        if not module.training or module.p == 0:
            return x
        if self._draws is None or len(x) != len(self._draws.keys):
            raise RuntimeError("keyed dropout needs examples along the first axis, and no recomputation")
        self._masks_drawn += 1
        bits = self._draws.bits(f"dropout {self._masks_drawn}", *x.shape[1:])
        return x * (bits >= int(module.p * 2**32) - 2**31) / (1 - module.p)
