"""Both sciences, small and end to end."""

import shlex
from collections.abc import Callable
from pathlib import Path

from hpcml.commands.report import report
from hpcml.commands.simulate import simulate
from hpcml.commands.train import sweep, train
from hpcml.commands.use import evaluate
from hpcml.files import StrPath
from hpcml.runs.profile import Profile

_SAMPLES, _SPECTRA_EPOCHS, _TRIALS, _MEMBERS = 1280, 18, 12, 10
_SIGHTLINES, _FOREST_EPOCHS = 4096, 12


def quickstart(folder: StrPath = "quickstart", say: Callable[[str], object] = lambda _: None) -> Path:
    """Returns the report's path. `say` is told each step's command and result. Finished steps are skipped."""
    root = Path(folder)
    spectra, sightlines = root / "reionization.zarr", root / "forest.zarr"
    ensemble, forest = root / "se-cnn", root / "forest"

    def announce(*words: object) -> None:
        say("$ hpcml " + shlex.join(map(str, words)))

    announce("simulate", "reionization", spectra, f"samples={_SAMPLES}")
    simulate("reionization", spectra, {"samples": _SAMPLES})
    keys = {"data": spectra, "epochs": _SPECTRA_EPOCHS}
    counts = "--trials", _TRIALS, "--ensemble", _MEMBERS
    announce(
        "sweep", "reionization/se-cnn", *(f"{key}={keys[key]}" for key in keys), *counts, "--run", ensemble
    )
    sweep("reionization/se-cnn", keys, trials=_TRIALS, ensemble=_MEMBERS, run=ensemble)
    announce("evaluate", ensemble)
    scores = evaluate(ensemble).metrics
    say(f"  Neutral fraction from {_MEMBERS} members: test R² {scores['r2']:.3f}, RMSE {scores['rmse']:.3f}")

    announce("simulate", "forest", sightlines, f"sightlines={_SIGHTLINES}")
    simulate("forest", sightlines, {"sightlines": _SIGHTLINES})
    keys = {"data": sightlines, "epochs": _FOREST_EPOCHS}
    # A first run is often on a laptop or a login node, where threads would wait for each other's busy cores.
    announce("train", "forest/resnet", *(f"{key}={keys[key]}" for key in keys), "--cpus", 1, "--run", forest)
    train("forest/resnet", keys, run=forest, on=Profile(cpus_per_node=1))
    announce("evaluate", forest)
    scores = evaluate(forest).metrics
    say(f"  Temperature: test error {scores['mae']:.0f} K; a constant's is {scores['constant_mae']:.0f} K")

    announce("report", ensemble, forest, "--out", root / "report.html", "--force")
    return report([ensemble, forest], out=root / "report.html", force=True)
