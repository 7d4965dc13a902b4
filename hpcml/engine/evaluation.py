"""Scoring an ensemble on one split of a store."""

from dataclasses import dataclass

import torch
from torch import Tensor

from hpcml.engine.data import Examples, concatenate
from hpcml.engine.ensemble import Ensemble
from hpcml.engine.hardware import true_float32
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


@torch.no_grad()
@true_float32()
def evaluate(ensemble: Ensemble, store: Store, split: str) -> tuple[Evaluation, Tensor, Batch]:
    """Also returns the pooled prediction and the examples that it is for, on the CPU."""
    task = ensemble.task.for_evaluation()
    examples = Examples.load(task, store, split, ensemble.device)
    batches = [
        examples.fixed_batch(numbers) for numbers in examples.evaluation_batches(ensemble.recipe.batch_size)
    ]
    truth = concatenate([{name: tensor.cpu() for name, tensor in batch.items()} for batch in batches])

    # Welford's running mean and variance: memory does not grow with the number of members.
    pooled = mean = torch.zeros(())
    squares, members, by_size = 0.0, {}, []
    for count, (name, model) in enumerate(ensemble.models.items(), start=1):
        prediction = torch.cat([task.predict(model, dict(batch)).cpu() for batch in batches])
        pooled = task.pool(pooled, prediction, count) if count > 1 else prediction
        deviation = task.point(prediction) - mean
        mean = mean + deviation / count
        squares += float((deviation * (task.point(prediction) - mean)).mean())
        members[name] = task.metrics(prediction, truth)
        by_size.append(task.metrics(pooled, truth) if count > 1 else members[name])
    spread = (squares / (len(members) - 1)) ** 0.5 if len(members) > 1 else None
    return (
        Evaluation(split, len(examples), by_size[-1], members, by_size, spread, ensemble.notes),
        pooled,
        truth,
    )
