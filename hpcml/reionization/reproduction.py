"""`hpcml reproduce reionization`: the paper's eight rows, and our own best beside them."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pydantic import Field

from hpcml.engine.ensemble import Ensemble
from hpcml.engine.evaluation import evaluate
from hpcml.engine.paper import Findings, Paper, PaperOptions, PlannedRun, PlannedStore
from hpcml.reionization import bands
from hpcml.runs.folder import Run
from hpcml.stores.store import Store

_SMALL_SAMPLES = 2_000
_SEEDS = 10


class Row(NamedTuple):
    recipe: str
    r2: tuple[float, ...] | None = None
    """The paper's, in per cent: pooled, then by band."""
    rmse: tuple[float, ...] | None = None
    """The paper's, in hundredths."""
    seeds: int = 1


ROWS = {
    "GLOW": Row("glow", (98.09, 95.76, 97.75, 98.41), (3.72, 3.87, 3.65, 3.62)),
    "SBI (marginal)": Row("npe-marginal", (88.04, 88.08, 78.03, 89.40), (9.31, 6.50, 11.42, 9.37)),
    "SBI (joint)": Row("npe-joint", (97.44, 94.50, 96.53, 97.93), (4.23, 4.17, 4.40, 4.10)),
    "SE-CNN": Row("se-cnn", (98.06, 97.69, 97.84, 97.98), (3.75, 2.84, 3.57, 4.08)),
    "SE-CNN, ten seeds": Row("se-cnn", (98.61, 97.96, 98.10, 98.47), (3.18, 2.68, 3.36, 3.56), _SEEDS),
    "MLP-Mixer": Row("mlp-mixer", (98.58, 98.41, 98.30, 98.25), (3.21, 2.37, 3.17, 3.80)),
    "MiniViT": Row("mini-vit", (95.55, 92.94, 94.37, 94.31), (5.67, 4.97, 5.77, 6.82)),
    "Frequency-aware CNN": Row("freq-cnn", (98.43, 98.11, 97.82, 97.98), (3.37, 2.55, 3.59, 4.07)),
    "Joint (not in the paper)": Row("joint"),
}
_LONGEST_FIRST = ("mini-vit", "mlp-mixer", "npe-marginal", "freq-cnn", "glow", "npe-joint", "joint", "se-cnn")


class ReionizationPaperOptions(PaperOptions):
    scale: Literal["small", "paper"] = "paper"
    """All 15,945 light cones, or 2,000."""
    samples: int | None = Field(None, ge=16)
    """Another number of light cones."""
    simulator: Literal["builtin", "21cmfast"] = "builtin"
    """The paper used 21cmFAST, which takes a day of one core."""


class ReionizationPaper(Paper[ReionizationPaperOptions]):
    title = "The neutral fraction from 21-cm power spectra"
    options_type = ReionizationPaperOptions

    @property
    def _keys(self) -> dict[str, Any]:
        samples = self.options.samples or (_SMALL_SAMPLES if self.options.scale == "small" else None)
        simulator = None if self.options.simulator == "builtin" else self.options.simulator
        return {key: value for key, value in {"simulator": simulator, "samples": samples}.items() if value}

    def _name(self, stem: str) -> str:
        """Different data gets different folders, so that one scale can follow another."""
        return "-".join([stem, *map(str, self._keys.values())])

    def stores(self) -> Mapping[str, PlannedStore]:
        return {self._name("reionization"): PlannedStore("reionization", self._keys)}

    def runs(self) -> Mapping[str, PlannedRun]:
        seeds = {
            name: max(row.seeds for row in ROWS.values() if row.recipe == name) for name in _LONGEST_FIRST
        }
        store = self._name("reionization")
        return {
            self._name(name): PlannedRun(f"reionization/{name}", store, seeds=seeds[name]) for name in seeds
        }

    def findings(self, runs: Mapping[str, Run], stores: Mapping[str, Store]) -> Findings:
        store, scores, figures = stores[self._name("reionization")], {}, {}
        for recipe in dict.fromkeys(row.recipe for row in ROWS.values()):
            if self._name(recipe) not in runs:
                continue
            ensemble = Ensemble(runs[self._name(recipe)])
            scored, prediction, truth = evaluate(ensemble, store, "test")
            scores[recipe] = scored.by_size
            against_true, spectra, *_ = ensemble.task.figures(prediction, truth).values()
            figures[f"{recipe}: predicted against true neutral fraction"] = against_true
            if recipe == "se-cnn":
                figures = {"Figure 2: the power spectra of one light cone": spectra} | figures

        def columns(key: str, place: int) -> dict[str, list[Any]]:
            ours = [
                scores[row.recipe][row.seeds - 1] if row.recipe in scores else None for row in ROWS.values()
            ]
            return {
                "R² (%)": [round(100 * one[f"r2{key}"], 2) if one else "not run" for one in ours],
                "paper's R²": [row.r2 and row.r2[place] for row in ROWS.values()],
                "RMSE": [round(one[f"rmse{key}"], 4) if one else "not run" for one in ours],
                "paper's RMSE": [row.rmse and round(row.rmse[place] / 100, 4) for row in ROWS.values()],
            }

        by_band = [columns(f"_{key}", place) for place, key in enumerate(bands.KEYS, start=1)]
        table_2 = {"model": [*ROWS] * len(bands.NAMES), "band": [name for name in bands.NAMES for _ in ROWS]}
        table_2 |= {name: [cell for band in by_band for cell in band[name]] for name in by_band[0]}
        tables = {
            "Table 1: all bands pooled": {"model": [*ROWS], **columns("", 0)},
            "Table 2: by band": table_2,
        }
        note = (
            "The data differ from the paper's, which are not public, so the two sets of scores are no "
            f"contest between models. Ours are {store.schema.rows:,} light cones from the "
            f"{self.options.simulator} simulator, with our own priors."
        )
        return Findings(tables, figures, [note])
