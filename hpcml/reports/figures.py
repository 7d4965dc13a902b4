"""The figures that any run has, whatever its task."""

import base64
import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from hpcml.engine.evaluation import Evaluation
from hpcml.runs import studies
from hpcml.runs.folder import Run
from hpcml.runs.records import Trial
from hpcml.runs.space import LISTS

_MOST_CURVES = 100
_FEWEST_TRIALS_FOR_IMPORTANCE = 8
_COLUMNS = 4


def as_images(figures: Mapping[str, Figure]) -> dict[str, tuple[str, float]]:
    """By caption: the data URL, and the width in inches."""
    return {caption: (_data_url(figure), figure.get_figwidth()) for caption, figure in figures.items()}


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=150)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()


def _scale(values: Sequence[float]) -> str:
    return "log" if values and min(values) > 0 and max(values) > 5 * min(values) else "linear"


def learning_curves(run: Run) -> Figure:
    """Of the final members, over those of a sweep's other trials in grey."""
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    final = [member.history() for member in run.final_members()[:_MOST_CURVES]]
    others = [run.members(trial)[0].history() for trial in run.standings().leaderboard[:_MOST_CURVES]]
    labels = {"loss": "training loss", "score": f"validation {run.record.score_name}"}
    for axes, (key, label) in zip(figure.subplots(1, 2), labels.items(), strict=True):
        for histories, colour in ((others, "0.75"), (final, "C0")):
            for history in histories:
                curve = [entry[key] for entry in history]
                axes.plot(range(1, len(curve) + 1), curve, color=colour, lw=1, marker="." * (len(curve) == 1))
        axes.set(
            xlabel="epoch", yscale=_scale([entry[key] for history in final + others for entry in history])
        )
        axes.set_ylabel(label, parse_math=False)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def ensemble_size(evaluation: Evaluation) -> Figure:
    metric = "rmse" if "rmse" in evaluation.metrics else next(iter(evaluation.metrics))
    sizes = range(1, len(evaluation.by_size) + 1)
    figure = Figure(figsize=(4.5, 3.2), layout="constrained")
    axes = figure.subplots()
    axes.plot(
        sizes, [own[metric] for own in evaluation.members.values()], "o", color="0.7", label="that member"
    )
    axes.plot(sizes, [together[metric] for together in evaluation.by_size], ".-", label="mean of all so far")
    axes.set_xlabel("members")
    axes.set_ylabel(f"{evaluation.split} {metric}", parse_math=False)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(frameon=False)
    return figure


def sweep_figures(run: Run) -> dict[str, Figure]:
    assert run.record.sweep
    space, trials = run.record.sweep.space, [trial for trial in run.standings().leaderboard if trial.scores]
    if not trials:
        return {}
    figures = {"Score against each setting": _scores(space, trials, run.record.score_name)}
    if len(trials) >= _FEWEST_TRIALS_FOR_IMPORTANCE and len(space) > 1:
        figures["Importance of each setting for a trial's rank (PED-ANOVA)"] = _importance(
            importances(space, trials)
        )
    return figures


def _scores(space: studies.Space, trials: Sequence[Trial], score_name: str) -> Figure:
    rows, columns = -(-len(space) // _COLUMNS), min(len(space), _COLUMNS)
    figure = Figure(figsize=(max(4.5, 2.4 * columns), 0.4 + 2.8 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (key, dimension) in zip(panels, space.items(), strict=False):
        listed = dimension.kind in LISTS
        for epoch in sorted({trial.epoch for trial in trials}, reverse=True):
            group = [trial for trial in trials if trial.epoch == epoch]
            x = [
                dimension.values.index(trial.values[key]) if listed else trial.values[key] for trial in group
            ]
            label = f"after {epoch} epoch(s)" if axes is panels[0] else None
            axes.plot(x, [trial.scores[epoch] for trial in group], "o", ms=4, alpha=0.8, label=label)
        if listed:
            axes.set_xticks(range(len(dimension.values)), map(str, dimension.values), parse_math=False)
        elif dimension.kind.startswith("log"):
            axes.set_xscale("log")
            axes.tick_params(axis="x", which="minor", labelbottom=False)
        axes.set_xlabel(key, parse_math=False)
    for unused in panels[len(space) :]:
        unused.remove()
    panels[0].set_yscale(_scale([trial.scores[trial.epoch] for trial in trials]))
    panels[0].set_ylabel(f"validation {score_name}", parse_math=False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def importances(space: studies.Space, leaderboard: Sequence[Trial]) -> dict[str, float]:
    """By rank, since pruned trials' scores are from earlier epochs."""
    study = studies.new_study()
    for rank, trial in enumerate(leaderboard):
        studies.add_result(study, space, trial.values, value=rank)
    return get_param_importances(study, evaluator=PedAnovaImportanceEvaluator(target_quantile=0.25))


def _importance(shares: Mapping[str, float]) -> Figure:
    figure = Figure(figsize=(4.5, 1.2 + 0.4 * len(shares)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(shares)), list(shares.values()))
    axes.set_yticks(range(len(shares)), shares, parse_math=False)
    axes.set_xlabel("share of importance")
    axes.invert_yaxis()
    return figure
