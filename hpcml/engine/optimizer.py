"""Fused Adam and its learning-rate schedules."""

import math

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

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


class Adam:
    """torch's Adam kernel, with state that exists from the start and is only ever changed in place.

    Checkpoints and CUDA graphs both need that. The optimiser classes also import torch's compiler,
    which costs every worker a second or two.
    """

    def __init__(self, model: nn.Module, recipe: Recipe, device: torch.device) -> None:
        self._recipe = recipe
        self._parameters = {name: value for name, value in model.named_parameters() if value.requires_grad}
        self.lr = torch.zeros((), device=device)
        self.state: dict[str, Tensor] = {}
        for name, parameter in self._parameters.items():
            self.state[f"mean/{name}"] = torch.zeros_like(parameter)
            self.state[f"square/{name}"] = torch.zeros_like(parameter)
            self.state[f"steps/{name}"] = torch.zeros((), device=device)

    @torch.no_grad()
    def step(self) -> None:
        """Apply the gradients, then drop them."""
        gradients = {name: value.grad for name, value in self._parameters.items() if value.grad is not None}
        parameters = [self._parameters[name] for name in gradients]
        if self._recipe.clip_norm:  # DDP has averaged the gradients by now, so all workers scale alike.
            nn.utils.clip_grad_norm_(parameters, self._recipe.clip_norm)
        mean, square, steps = ([self.state[f"{kind}/{name}"] for name in gradients] for kind in _MOMENTS)
        adam(
            list(parameters),
            list(gradients.values()),
            mean,
            square,
            [],
            steps,
            fused=True,
            capturable=self.lr.is_cuda,
            decoupled_weight_decay=self._recipe.optimizer == "adamw",
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self.lr,
            weight_decay=self._recipe.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter in parameters:
            parameter.grad = None


_MOMENTS = ("mean", "square", "steps")
