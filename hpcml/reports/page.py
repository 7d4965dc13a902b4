"""One self-contained page about some runs."""

from dataclasses import dataclass, field
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from hpcml.engine.ensemble import Ensemble
from hpcml.engine.evaluation import Evaluation, evaluate
from hpcml.errors import InputError
from hpcml.reports import figures
from hpcml.runs import yamlio
from hpcml.runs.folder import Run
from hpcml.runs.identity import store_of
from hpcml.runs.status import RunStatus, run_status
from hpcml.runs.tables import cell_text, trial_columns

_LEADERS = 10


@dataclass
class _Section:
    run: Run
    status: RunStatus
    evaluation: Evaluation | None = None
    images: dict[str, tuple[str, float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, run: Run) -> "_Section":
        section, drawn = cls(run, run_status(run)), {}
        if not run.is_searched():
            section.notes = ["The test split is not scored while the search goes on."]
        else:
            try:
                ensemble = Ensemble(run)
                section.evaluation, mean, truth = evaluate(ensemble, store_of(run), "test")
            except InputError as error:
                section.notes = [f"Not scored: {error}"]
            else:
                section.notes, drawn = ensemble.notes, ensemble.task.for_evaluation().figures(mean, truth)
        drawn["Learning curves"] = figures.learning_curves(run)
        if run.record.sweep:
            drawn |= figures.sweep_figures(run)
        if section.evaluation and len(section.evaluation.members) > 1:
            drawn["Score against ensemble size"] = figures.ensemble_size(section.evaluation)
        section.images = figures.as_images(drawn)
        return section

    @property
    def leaders(self) -> dict[str, Any]:
        columns = trial_columns(self.status.trials[:_LEADERS])
        return {name: cells for name, cells in columns.items() if name != "error" or any(cells)}


def template(name: str) -> Template:
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    templates.filters.update(cell=cell_text, yaml=yamlio.dump)
    return templates.get_template(name)


def render(runs: list[Run]) -> str:
    return template("page.html").render(sections=[_Section.of(run.snapshot()) for run in runs])
