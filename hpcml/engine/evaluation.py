"""Scoring an ensemble on one split of a store."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hpcml.engine.data import concatenate, count_of, in_parts
from hpcml.engine.ensemble import Ensemble
from hpcml.engine.hardware import inference
from hpcml.engine.streaming import load_split
from hpcml.engine.task import Batch
from hpcml.stores.store import Store


@dataclass(frozen=True)
class Evaluation:
    split: str
    examples: int
    metrics: dict[str, float]
    """Of the members' pooled prediction."""
    members: dict[str, dict[str, float]]
    """Each member's own."""
    by_size: list[dict[str, float]]
    """Of the first one, two, ... members together."""
    spread: float | None
    """The root mean square of the members' standard deviation."""
    notes: list[str]


def evaluate(ensemble: Ensemble, store: Store, split: str) -> tuple[Evaluation, Tensor, Batch]:
    """Also returns the pooled prediction and the examples that it is for, on the CPU."""
    with inference(ensemble.device):
        return _evaluate(ensemble, store, split)


def _evaluate(ensemble: Ensemble, store: Store, split: str) -> tuple[Evaluation, Tensor, Batch]:
    task = ensemble.task.for_evaluation()
    recipe, device = ensemble.recipe, ensemble.device
    # A task's metrics take the whole split. It is held once, and on the device only a batch at a time.
    batches = load_split(task, store, split, device, recipe.memory_gib).fixed_batches(recipe.batch_size)
    truth = concatenate([{name: tensor.cpu() for name, tensor in batch.items()} for batch in batches])
    del batches

    # Welford's running mean and variance: memory does not grow with the number of members.
    pooled = mean = torch.zeros(())
    squares, members, by_size = 0.0, {}, []
    for count, (name, model) in enumerate(ensemble.models.items(), start=1):
        parts = in_parts(truth, 2 * recipe.batch_size, device)
        prediction = torch.cat([task.predict(model, batch).cpu() for batch in parts])
        pooled = task.pool(pooled, prediction, count) if count > 1 else prediction
        deviation = task.point(prediction) - mean
        mean = mean + deviation / count
        squares += float((deviation * (task.point(prediction) - mean)).mean())
        members[name] = task.metrics(prediction, truth)
        by_size.append(task.metrics(pooled, truth) if count > 1 else members[name])
    spread = (squares / (len(members) - 1)) ** 0.5 if len(members) > 1 else None
    return (
        Evaluation(split, count_of(truth), by_size[-1], members, by_size, spread, ensemble.notes),
        pooled,
        truth,
    )
