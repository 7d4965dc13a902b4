"""`hpcml reproduce forest`: the paper's grid of networks, and `forest/general` on the same sightlines."""

import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import torch
from pydantic import Field

from hpcml.engine.ensemble import Ensemble
from hpcml.engine.hardware import true_float32
from hpcml.engine.paper import Findings, Paper, PaperOptions, PlannedRun, PlannedStore
from hpcml.forest.paper import cells, gas_figures, published, result_figures, tables
from hpcml.forest.paper.bubbles import BubbleMap, bubble_map
from hpcml.forest.paper.cells import Cell, store_name
from hpcml.forest.paper.scoring import HeldOutGas, Score, score
from hpcml.runs.folder import Run
from hpcml.runs.tables import Columns
from hpcml.stores.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PAPER, GENERAL = "forest/paper", "forest/general"
GENERAL_RUN, RELATION_RUN = "general", "random-relation"
_THINNING = 10
"""A cell with no network of its own is scored on every tenth test sightline, which keeps the grid cheap."""
_THREADS_PER_LANE, _MOST_LANES = 3, 6
"""Much of scoring a cell runs on one thread, so several are scored at once. Each takes about 2 GiB."""
_EXAMPLES = [Cell(3.0, None, 20_000, 50), Cell(3.0, None, 30_000, 66.67)]
"""Those of the paper's Figure 5."""
_NOTES = [
    "The published numbers are for a hydrodynamic simulation, and ours are for mocks.",
    f"{PAPER} is trained for each cell, so it knows how hot and wide patches are. {GENERAL} does not.",
    "In each cell both networks get the same sightlines, patches and noise.",
    "A perfect prediction scores the smoothed truth's E/E₀, not 1.",
    f"A bubble map from {PAPER} uses the network for the widest patches of that temperature that was run.",
]


class ForestPaperOptions(PaperOptions):
    sightlines: int = Field(65_536, ge=16)
    """In each store. Fewer are for a trial."""


class ForestPaper(Paper[ForestPaperOptions]):
    title = "Deep Forest: Neural Network reconstruction of intergalactic medium temperature"
    options_type = ForestPaperOptions

    def stores(self) -> Mapping[str, PlannedStore]:
        return {
            store_name(z): PlannedStore("forest", {"redshift": z, "sightlines": self.options.sightlines})
            for z in cells.REDSHIFTS
        }

    def runs(self) -> Mapping[str, PlannedRun]:
        chosen = cells.GRID if self.options.scale == "paper" else [*cells.SMALL, cells.ACROSS]
        return {
            GENERAL_RUN: PlannedRun(GENERAL, store_name(3)),
            RELATION_RUN: _planned(cells.RANDOM_RELATION, relation="random"),
        } | {cell.name: _planned(cell) for cell in chosen}

    def findings(self, runs: Mapping[str, Run], stores: Mapping[str, Store]) -> Findings:
        gases = {z: HeldOutGas(stores[store_name(z)]) for z in cells.REDSHIFTS if store_name(z) in stores}
        results = _Results(runs, gases)
        return Findings(results.tables(), results.figures(), list(_NOTES))


def _planned(cell: Cell, **keys: Any) -> PlannedRun:
    overrides = {f"task.{key}": value for key, value in (cell.task_keys | keys).items()}
    return PlannedRun(PAPER, store_name(cell.redshift), overrides)


class _Results:
    def __init__(self, runs: Mapping[str, Run], gases: Mapping[float, HeldOutGas]) -> None:
        self._runs, self._gases = runs, gases
        self._general = {GENERAL: Ensemble(runs[GENERAL_RUN])} if GENERAL_RUN in runs else {}
        self._scores: dict[str, dict[Cell, Score]] = {PAPER: {}, GENERAL: {}}
        lanes = min(_MOST_LANES, math.ceil(torch.get_num_threads() / _THREADS_PER_LANE))
        # Predictions set this and put it back, which lanes may do in any order if it is set throughout.
        with true_float32(), ThreadPoolExecutor(lanes) as pool:
            for cell, scores in zip(cells.GRID, pool.map(self._score_cell, cells.GRID), strict=True):
                for name, one in scores.items():
                    self._scores[name][cell] = one

    def _score_cell(self, cell: Cell) -> dict[str, Score]:
        if cell.redshift not in self._gases or not (networks := self._networks(cell)):
            return {}
        gas = self._gases[cell.redshift]
        task = gas.task(cell)
        batch = gas.observe(task, slice(None, None, 1 if PAPER in networks else _THINNING))
        return {name: score(network, task, batch) for name, network in networks.items()}

    def _networks(self, cell: Cell) -> dict[str, Ensemble]:
        return ({PAPER: Ensemble(self._runs[cell.name])} if cell.name in self._runs else {}) | self._general

    def _score_run(self, name: str, cell: Cell, **keys: Any) -> Score | None:
        if name not in self._runs or cell.redshift not in self._gases:
            return None
        gas = self._gases[cell.redshift]
        task = gas.task(cell, **keys)
        return score(Ensemble(self._runs[name]), task, gas.observe(task))

    def tables(self) -> dict[str, Columns]:
        found, scores = {}, self._scores
        for number, z in enumerate(cells.REDSHIFTS, start=2):
            theirs = {cell: value for cell, value in published.ENERGY_RATIO.items() if cell.redshift == z}
            found[f"Table {number}: E/E₀ at z = {z:g}"] = tables.energy_ratios(theirs, scores)
        across = {
            cell: one
            for cell in published.ACROSS_REDSHIFTS
            if (one := self._score_run(cell._replace(redshift=2.5).name, cell))
        }
        relation = self._score_run(RELATION_RUN, cells.RANDOM_RELATION, relation="random")
        return found | {
            "Table 4: E/E₀ at z = 3, from networks trained at z = 2.5": tables.energy_ratios(
                published.ACROSS_REDSHIFTS, {PAPER: across}
            ),
            "Random relation: the fractional rms error of section 5.2.2": tables.random_relation(relation),
            "Errors: mean absolute error against the smoothed truth": tables.errors(scores),
            "Patches: rms error in their temperature, and the share found at 1% false alarms": (
                tables.patches(scores)
            ),
            f"Coverage: the share of pixels within the intervals of {GENERAL}": tables.coverage(
                scores[GENERAL]
            ),
        }

    def figures(self) -> dict[str, "Figure"]:
        if not self._gases:
            return {}
        gases, scores = self._gases, self._scores
        gas = next(iter(gases.values()))
        drawn = {
            "Figure 1: density and temperature in the mocks": gas_figures.distributions(gases),
            "Figure 2: a sightline with and without heated patches": gas_figures.heated_sightline(gas),
            "Figure 3: temperature against density": gas_figures.relation(gases),
        }
        if shown := self._examples():
            position = gas.task(shown[0]).position_mpc_h
            drawn["Figure 5: true and recovered temperature"] = result_figures.examples(
                position, shown, scores
            )
        for number, network in ("6", PAPER), ("6b", GENERAL):
            caption = f"Figure {number}: the energy that {network} recovers"
            drawn[caption] = result_figures.energy_ratios(network, scores[network])
        for number, temperature_k in ("7", 20_000), ("8", 30_000):
            maps = [self._bubbles(z, temperature_k) for z in gases]
            drawn[f"Figure {number}: bubbles at {temperature_k:,} K"] = result_figures.bubbles(
                maps, list(scores)
            )
        return drawn

    def _examples(self) -> list[Cell]:
        """The paper's own choice if it was run, or else cells that show both networks."""
        for network in PAPER, GENERAL:
            for choice in _EXAMPLES, cells.SMALL:
                if shown := [cell for cell in choice if cell in self._scores[network]]:
                    return shown
        return []

    def _bubbles(self, redshift: float, temperature_k: float) -> BubbleMap:
        """The paper takes the network for the widest patches. Its noise goes for both networks."""
        cell = max(
            (cell for cell in cells.GRID if (cell.redshift, cell.temperature_k) == (redshift, temperature_k)),
            key=lambda cell: (cell.name in self._runs, cell.width_mpc_h, cell.snr or math.inf),
        )
        return bubble_map(self._gases[redshift], cell, self._networks(cell))
