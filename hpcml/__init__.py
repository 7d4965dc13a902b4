"""Sweeps, ensembles and exact resume for cosmologists on Slurm clusters.

Names are imported on first use, so that `hpcml status` never waits for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpcml.commands.check import check as check
    from hpcml.commands.control import cancel as cancel
    from hpcml.commands.control import clean as clean
    from hpcml.commands.control import logs as logs
    from hpcml.commands.control import status as status
    from hpcml.commands.importing import import_files as import_files
    from hpcml.commands.predict import predict as predict
    from hpcml.commands.quickstart import quickstart as quickstart
    from hpcml.commands.recipes import recipe as recipe
    from hpcml.commands.recipes import recipes as recipes
    from hpcml.commands.report import report as report
    from hpcml.commands.reproduce import reproduce as reproduce
    from hpcml.commands.simulate import info as info
    from hpcml.commands.simulate import simulate as simulate
    from hpcml.commands.train import resume as resume
    from hpcml.commands.train import sweep as sweep
    from hpcml.commands.train import train as train
    from hpcml.commands.use import evaluate as evaluate
    from hpcml.commands.use import load as load
    from hpcml.engine.draws import Draws as Draws
    from hpcml.engine.prediction import Prediction as Prediction
    from hpcml.engine.task import Batch as Batch
    from hpcml.engine.task import Task as Task
    from hpcml.errors import InputError as InputError
    from hpcml.errors import RunError as RunError
    from hpcml.options import Options as Options
    from hpcml.runs.profile import Profile as Profile

__version__ = "0.1.0"

_EXPORTS = {
    "commands.check": ("check",),
    "commands.control": ("cancel", "clean", "logs", "status"),
    "commands.importing": ("import_files",),
    "commands.predict": ("predict",),
    "commands.quickstart": ("quickstart",),
    "commands.recipes": ("recipe", "recipes"),
    "commands.report": ("report",),
    "commands.reproduce": ("reproduce",),
    "commands.simulate": ("info", "simulate"),
    "commands.train": ("resume", "sweep", "train"),
    "commands.use": ("evaluate", "load"),
    "engine.draws": ("Draws",),
    "engine.prediction": ("Prediction",),
    "engine.task": ("Batch", "Task"),
    "errors": ("InputError", "RunError"),
    "options": ("Options",),
    "runs.profile": ("Profile",),
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'hpcml' has no attribute {name!r}")
    return getattr(import_module(f"hpcml.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
