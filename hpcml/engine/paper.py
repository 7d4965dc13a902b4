"""The protocol between a paper and `hpcml reproduce`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import PositiveInt

from hpcml.options import Options
from hpcml.runs.folder import Run
from hpcml.runs.tables import Columns
from hpcml.stores.store import Store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class PaperOptions(Options):
    scale: Literal["small", "paper"] = "small"
    """A part that suits a laptop, or all of it."""
    epochs: PositiveInt | None = None
    """In place of each recipe's own, for a trial."""


@dataclass(frozen=True)
class PlannedStore:
    kind: str
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class PlannedRun:
    recipe: str
    store: str
    """Its name among the paper's stores."""
    overrides: Mapping[str, Any] = field(default_factory=dict)
    seeds: int = 1


@dataclass(frozen=True)
class Findings:
    """Keys are captions, such as `Table 1: scores`. What comes before a colon also names the file."""

    tables: Mapping[str, Columns]
    figures: Mapping[str, "Figure"]
    notes: list[str]


class Paper[OptionsT: PaperOptions](ABC):
    """What to simulate and train, and what to make of it. Its entry point group is `hpcml.papers`."""

    title: ClassVar[str]
    options_type: ClassVar[type[PaperOptions]] = PaperOptions

    def __init__(self, options: OptionsT) -> None:
        self.options = options

    @abstractmethod
    def stores(self) -> Mapping[str, PlannedStore]:
        """By name. Each goes to DIR/stores/NAME.zarr."""

    @abstractmethod
    def runs(self) -> Mapping[str, PlannedRun]:
        """By name, longest first. Each goes to DIR/runs/NAME."""

    @abstractmethod
    def findings(self, runs: Mapping[str, Run], stores: Mapping[str, Store]) -> Findings:
        """From all that is finished in the folder, which may be more or less than was planned."""
