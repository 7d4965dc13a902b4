"""The training loop of PyTorch's tutorials: eager float32, a stock optimiser and a shuffling DataLoader.

It has the same model, data, batch size, steps, schedule and validation as hpcml.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from benchmarks.common import DEVICE
from hpcml.engine.assembly import Assembly
from hpcml.engine.data import Examples
from hpcml.engine.optimizer import learning_rate
from hpcml.runs.folder import Run
from hpcml.runs.recipe import Recipe
from hpcml.stores.schema import Schema
from hpcml.stores.store import Store

Data = tuple[TensorDataset, TensorDataset]


def load(run: Run) -> Data:
    store = Store(run.recipe.data)
    task = Assembly(run.recipe).task(store.schema)
    training, validation = (
        Examples.load(task, store, split, torch.device("cpu")).tensors for split in ("train", "validation")
    )
    return TensorDataset(training["x"], training["y"]), TensorDataset(validation["x"], validation["y"])


class Training:
    """Of a point estimator for reionization."""

    def __init__(self, recipe: Recipe, schema: Schema, data: Data) -> None:
        torch.manual_seed(recipe.seed)
        self.recipe, assembly = recipe, Assembly(recipe)
        task = assembly.task(schema)
        self.model = assembly.model(task)
        task.calibrate(self.model, self.calibration_batch(data[0]))
        self.model.to(DEVICE)
        self.training = DataLoader(data[0], recipe.batch_size, shuffle=True, drop_last=True)
        self.validation = DataLoader(data[1], 2 * recipe.batch_size)
        self.optimizer = torch.optim.AdamW(
            self.model.parameters(), recipe.lr, weight_decay=recipe.weight_decay
        )
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self.optimizer,
            lambda step: learning_rate(recipe, step, len(self.training), recipe.epochs) / recipe.lr,
        )

    def calibration_batch(self, data: TensorDataset) -> dict[str, Tensor]:
        return dict(zip("xy", data.tensors, strict=True))

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.model(x), y)

    def errors(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.model(x).clamp(0, 1) - y).square().mean(1)

    def epochs(self) -> Iterator[float]:
        """Yields the validation score after each."""
        for _ in range(self.recipe.epochs):
            self.model.train()
            for x, y in self.training:
                self.optimizer.zero_grad()
                self.loss(x.to(DEVICE), y.to(DEVICE)).backward()
                self.optimizer.step()
                self.schedule.step()
            self.model.eval()
            with torch.no_grad():
                errors = [self.errors(x.to(DEVICE), y.to(DEVICE)) for x, y in self.validation]
            yield torch.cat(errors).mean().item()


def best_score(recipe: Recipe, schema: Schema, data: Data) -> float:
    return min(Training(recipe, schema, data).epochs())


def member_recipes(run: Run) -> list[Recipe]:
    return [run.recipe.with_overrides(member.overrides) for member in run.members()]
