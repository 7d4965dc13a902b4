"""The paper's tables beside ours, and the measures that it leaves out."""

from collections.abc import Mapping, Sequence
from typing import Any

from hpcml.forest.paper import published
from hpcml.forest.paper.cells import GRID, Cell
from hpcml.forest.paper.scoring import Score
from hpcml.runs.tables import Columns

NOT_RUN = "not run"

Scores = Mapping[str, Mapping[Cell, Score]]
"""By network, then by cell."""


def energy_ratios(theirs: Mapping[Cell, tuple[float, float]], scores: Scores) -> Columns:
    """Tables 2 to 4, for the cells of `theirs`."""
    cells = list(theirs)
    columns = _cell_columns(cells) | {"published": [_with_scatter(*theirs[cell]) for cell in cells]}
    for network, found in scores.items():
        columns[network] = [_mean(found.get(cell), "energy_ratio") for cell in cells]
    return columns | {"smoothed truth": [_mean(_any(scores, cell), "true_energy_ratio") for cell in cells]}


def errors(scores: Scores) -> Columns:
    scored = [_any(scores, cell) for cell in GRID]
    columns = _cell_columns(GRID)
    columns["sightlines"] = [score.sightlines if score else 0 for score in scored]
    columns["a constant, K"] = [_value(score, "constant_mae") for score in scored]
    for network, found in scores.items():
        columns[f"{network}, K"] = [_value(found.get(cell), "mae") for cell in GRID]
    return columns


def patches(scores: Scores) -> Columns:
    columns = _cell_columns(GRID)
    for measure in ("patch_error", "completeness"):
        for network, found in scores.items():
            heading = f"{measure.replace('_', ' ')}, {network}"
            columns[heading] = [_value(found.get(cell), measure, 3) for cell in GRID]
    return columns


def coverage(found: Mapping[Cell, Score]) -> Columns:
    return _cell_columns(GRID) | {
        f"in the {level}% interval": [_value(found.get(cell), f"interval_{level}", 3) for cell in GRID]
        for level in (68, 95)
    }


def random_relation(score: Score | None) -> Columns:
    return {
        "published": [_with_scatter(*published.RANDOM_RELATION)],
        "forest/paper": [_mean(score, "fractional_rms")],
        "its error, K": [_value(score, "mae")],
        "a constant's, K": [_value(score, "constant_mae")],
    }


def _cell_columns(cells: Sequence[Cell]) -> dict[str, list[Any]]:
    return {
        "z": [cell.redshift for cell in cells],
        "S/N": [cell.snr or "inf" for cell in cells],
        "patch, K": [cell.temperature_k for cell in cells],
        "width, Mpc/h": [cell.width_mpc_h for cell in cells],
    }


def _any(scores: Scores, cell: Cell) -> Score | None:
    """For what depends on the sightlines alone, which a cell's networks share."""
    return next((found[cell] for found in scores.values() if cell in found), None)


def _value(score: Score | None, measure: str, digits: int | None = None) -> float | str:
    return round(score.measures[measure], digits) if score else NOT_RUN


def _mean(score: Score | None, measure: str) -> str:
    return _with_scatter(score.measures[measure], score.measures[f"{measure}_scatter"]) if score else NOT_RUN


def _with_scatter(mean: float, scatter: float) -> str:
    return f"{mean:.2f} ± {scatter:.2f}"
