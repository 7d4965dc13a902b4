"""A trained run as something that predicts."""

import statistics
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from hpcml.engine import checkpoints, hardware
from hpcml.engine.assembly import Assembly
from hpcml.engine.objective import lay_out
from hpcml.engine.prediction import Committee, Prediction
from hpcml.engine.task import Task
from hpcml.errors import InputError
from hpcml.options import Options
from hpcml.runs.folder import MemberFolder, Run
from hpcml.stores.schema import Schema

_OUTLIER = 3.0
"""A member whose validation score is this many times the median is pointed out."""


class Ensemble:
    """The best weights of a run's members; for a sweep, of its winner's. It needs no store and no GPU."""

    def __init__(
        self, run: Run, task_overrides: Mapping[str, Any] | None = None, schema: Schema | None = None
    ) -> None:
        members, self.notes = usable_members(run)
        """Which members are left out, unfinished or suspect."""
        recipe = run.recipe.with_overrides(members[0].overrides).with_overrides(task_overrides or {})
        assembly = Assembly(recipe, run.code)
        self.recipe = assembly.recipe
        self.task: Task = assembly.task(schema or run.record.data_schema)
        self.device = hardware.device(torch.cuda.is_available())
        self.models: dict[str, nn.Module] = {}
        for member in members:
            model = assembly.model(self.task)
            try:
                model.load_state_dict(checkpoints.read(member.weights).tensors)
            except RuntimeError as error:
                raise InputError(f"{member.weights} does not fit this model and store: {error}") from None
            lay_out(model, member.record().shortcuts)
            self.models[member.name] = model.to(self.device).eval()

    def predict(self, observed: Any, **conditions: Any) -> Prediction:
        """From observations along the first axis, in the units that users hold them in."""
        return self.answer(observed, self.conditions(conditions))

    def conditions(self, keys: Mapping[str, Any]) -> Options:
        return self.task.conditions_type.parse(keys)

    def answer(self, observed: Any, conditions: Options) -> Prediction:
        committee = Committee(self.models, self.device, 2 * self.recipe.batch_size)
        with hardware.inference(self.device):
            return self.task.answer(committee, observed, conditions)


def usable_members(run: Run) -> tuple[list[MemberFolder], list[str]]:
    records = [(member, member.record()) for member in run.final_members()]
    trained = [
        (member, record) for member, record in records if record.state != "failed" and member.weights.exists()
    ]
    finished = [(member, record) for member, record in trained if member.has_reached(run.recipe.epochs)]
    used = finished or trained
    if not used:
        raise InputError(f"{run.path} has no trained member yet: see `hpcml status`")

    notes = [] if finished else ["no member has finished: these are the best weights so far"]
    names = {member.name for member, _ in used}
    median = statistics.median(record.best_score or 0 for _, record in used)
    for member, record in records:
        if member.name not in names:
            notes.append(f"{member.name} is left out: {record.error or 'it has not finished'}")
        elif median > 0 and (ratio := (record.best_score or 0) / median) > _OUTLIER:
            notes.append(
                f"{member.name} is included, but its validation score is {ratio:.0f} times the median"
            )
    return [member for member, _ in used], notes
