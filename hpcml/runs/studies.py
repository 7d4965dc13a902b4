"""Search spaces and trials in Optuna's terms. Listed values go by position, since one may be a list."""

from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from hpcml.runs.space import LISTS, Dimension

Space = Mapping[str, Dimension]


def new_study() -> optuna.Study:
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    return optuna.create_study()


def distributions(space: Space) -> dict[str, BaseDistribution]:
    return {key: _distribution(dimension) for key, dimension in space.items()}


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.kind in LISTS:
        return CategoricalDistribution(range(len(dimension.values)))
    kind = IntDistribution if dimension.kind.endswith("integer") else FloatDistribution
    return kind(dimension.values[0], dimension.values[1], log=dimension.kind.startswith("log"))


def values_of(space: Space, proposal: optuna.Trial) -> dict[str, Any]:
    params = proposal.params
    return {key: one.values[params[key]] if one.kind in LISTS else params[key] for key, one in space.items()}


def add_result(study: optuna.Study, space: Space, values: Mapping[str, Any], **result: Any) -> None:
    params = {
        key: one.values.index(values[key]) if one.kind in LISTS else values[key] for key, one in space.items()
    }
    study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions(space), **result))
