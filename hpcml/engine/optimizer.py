"""The optimiser and its learning-rate schedules."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from hpcml.engine import muon
from hpcml.runs.recipe import Recipe

_WARM_UP = 0.03
"""Of the cosine schedule's length."""
_FLOOR = 0.01
"""Of the peak rate: where the cosine ends, and where an extended run stays."""


def learning_rate(recipe: Recipe, step: int, steps_per_epoch: int, schedule_epochs: int) -> float:
    if recipe.schedule == "constant":
        return recipe.lr
    if recipe.schedule == "step":
        return recipe.lr * recipe.decay_factor ** (step // steps_per_epoch // recipe.decay_epochs)
    done = min(1, (step + 1) / (steps_per_epoch * schedule_epochs))
    cosine = _FLOOR + (1 - _FLOOR) * (1 + math.cos(math.pi * done)) / 2
    return recipe.lr * min(1, done / _WARM_UP) * cosine


class Optimizer:
    """torch's fused Adam, with Muon for the matrices if the recipe asks.

    Its state exists from the start and is only ever changed in place, as checkpoints and CUDA graphs need.
    torch's optimiser classes also import its compiler, which costs every worker a second or two.
    """

    def __init__(
        self, model: nn.Module, recipe: Recipe, device: torch.device, bfloat16: bool = False
    ) -> None:
        self._recipe, self._muon_dtype = recipe, torch.bfloat16 if bfloat16 else torch.float32
        self._parameters = {name: value for name, value in model.named_parameters() if value.requires_grad}
        self._matrices = {
            name
            for name, value in self._parameters.items()
            if recipe.optimizer == "muon" and muon.suits(value)
        }
        self.lr = torch.zeros((), device=device)
        self.state: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            self.state[f"mean/{name}"] = torch.zeros_like(parameter)
            if name not in self._matrices:
                self.state[f"square/{name}"] = torch.zeros_like(parameter)
                self.state[f"steps/{name}"] = torch.zeros((), device=device)

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, then drop them."""
        used = {name: value for name, value in self._parameters.items() if value.grad is not None}
        if self._recipe.clip_norm:  # DDP has averaged the gradients by now, so all workers scale alike.
            nn.utils.clip_grad_norm_(used.values(), self._recipe.clip_norm)
        self._adam({name: value for name, value in used.items() if name not in self._matrices})
        if matrices := {name: value for name, value in used.items() if name in self._matrices}:
            means = [self.state[f"mean/{name}"] for name in matrices]
            muon.step([*matrices.values()], means, self.lr, self._recipe.weight_decay, self._muon_dtype)
        for parameter in used.values():
            parameter.grad = None

    def _adam(self, parameters: dict[str, Any]) -> None:
        mean, square, steps = ([self.state[f"{kind}/{name}"] for name in parameters] for kind in _MOMENTS)
        adam(
            list(parameters.values()),
            [parameter.grad for parameter in parameters.values()],
            mean,
            square,
            [],
            steps,
            fused=True,
            capturable=self.lr.is_cuda,
            decoupled_weight_decay=self._recipe.optimizer != "adam",
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.lr,
            weight_decay=self._recipe.weight_decay,
            eps=1e-8,
            maximize=False,
        )


_MOMENTS = ("mean", "square", "steps")
