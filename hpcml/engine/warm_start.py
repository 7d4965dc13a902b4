"""Starting from another run's weights. A run keeps a copy of them, and is known by their digests."""

import logging
from collections.abc import Mapping
from pathlib import Path

from torch import Tensor, nn

from hpcml.engine import checkpoints
from hpcml.engine.ensemble import usable_members
from hpcml.errors import InputError
from hpcml.runs.folder import Run
from hpcml.runs.identity import warm_start_file

logger = logging.getLogger(__name__)


def find(source: str, model: nn.Module) -> list[Path]:
    """The best weights of the members that the run `source` predicts with, which must fit `model`."""
    try:
        members, notes = usable_members(Run(source))
        for member in members:
            load(member.weights, model)
    except InputError as error:
        raise InputError(f"warm_start={source}: {error}") from None
    for note in notes:
        logger.warning("warm_start=%s: %s", source, note)
    return [member.weights for member in members]


def _check_fit(weights: Mapping[str, Tensor], model: nn.Module) -> None:
    theirs, ours = (
        {name: f"of shape {[*tensor.shape]}" for name, tensor in tensors.items()}
        for tensors in (weights, model.state_dict())
    )
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            raise InputError(
                f"the weights to start from do not fit this model: {name} is {theirs.get(name, 'absent')} "
                f"in them and {ours.get(name, 'absent')} in the model"
            )


def weights_for(run: Run, seed: int) -> Path | None:
    """Member i takes the other run's member i, wrapping round."""
    digests = run.record.warm_start
    return warm_start_file(run.path, digests[(seed - run.recipe.seed) % len(digests)]) if digests else None


def load(path: Path, model: nn.Module) -> None:
    weights = checkpoints.read(path).tensors
    _check_fit(weights, model)
    model.load_state_dict(weights)
