"""The training loop of PyTorch's tutorials: eager float32, a stock optimiser and a shuffling DataLoader.

It has the same model, data, batch size, steps, schedule and validation as hpcml.
"""

from collections.abc import Iterator

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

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


def train(
    recipe: Recipe, schema: Schema, data: Data
) -> Iterator[tuple[float, nn.Module, torch.optim.Optimizer]]:
    """Yields the validation MSE after each epoch."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(recipe.seed)
    assembly = Assembly(recipe)
    task = assembly.task(schema)
    model = assembly.model(task)
    task.calibrate(model, dict(zip("xy", data[0].tensors, strict=True)))
    model.to(device)

    training = DataLoader(data[0], recipe.batch_size, shuffle=True, drop_last=True)
    validation = DataLoader(data[1], 2 * recipe.batch_size)
    optimizer = torch.optim.AdamW(model.parameters(), recipe.lr, weight_decay=recipe.weight_decay)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: learning_rate(recipe, step, len(training), recipe.epochs) / recipe.lr
    )
    for _ in range(recipe.epochs):
        model.train()
        for x, y in training:
            optimizer.zero_grad()
            nn.functional.mse_loss(model(x.to(device)), y.to(device)).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            error = sum(
                (model(x.to(device)).clamp(0, 1) - y.to(device)).square().sum().item() for x, y in validation
            )
        yield error / len(data[1]), model, optimizer
