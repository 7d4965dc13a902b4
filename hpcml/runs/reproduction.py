"""The folder of `hpcml reproduce`: stores, runs and results, and one job at a time for them all."""

from pathlib import Path
from typing import Any

from hpcml.files import check_format, read_json
from hpcml.runs.folder import REPRODUCTION_FILE, Run, find_runs
from hpcml.runs.jobs import Jobs
from hpcml.runs.records import Record

FORMAT_VERSION = 1


class Sharing(Record):
    """How a run's task uses hardware."""

    max_threads: int | None
    members_per_gpu: int


class ReproductionRecord(Record):
    """reproduction.json"""

    format_version: int = FORMAT_VERSION
    paper: str
    options: dict[str, Any]
    stores: list[str]
    runs: dict[str, Sharing]


class Results(Record):
    """results/results.json, which is written after the other files there."""

    basis: dict[str, Any]
    """What they were made from."""
    tables: dict[str, dict[str, list[Any]]]
    notes: list[str]


class Reproduction:
    def __init__(self, path: Path) -> None:
        self.path, self.jobs = path, Jobs(path / "jobs")
        self.file, self.results_file = path / REPRODUCTION_FILE, path / "results" / "results.json"
        self.page = path / "results" / "report.html"

    def record(self) -> ReproductionRecord:
        values = read_json(self.file)
        check_format(self.path, values["format_version"], FORMAT_VERSION)
        return ReproductionRecord.model_validate(values)

    def store_path(self, name: str) -> Path:
        return self.path / "stores" / f"{name}.zarr"

    def run_path(self, name: str) -> Path:
        return self.path / "runs" / name

    def planned_runs(self) -> list[Run]:
        return [Run(self.run_path(name)) for name in self.record().runs]

    def finished_runs(self) -> dict[str, Run]:
        """Those of an earlier, larger plan too."""
        return {run.path.name: run for run in map(Run, find_runs(self.path / "runs")) if run.is_finished()}

    def basis(self) -> dict[str, Any]:
        steps = {
            name: [member.record().saved_steps for member in run.final_members()]
            for name, run in self.finished_runs().items()
        }
        return {"options": self.record().options, "steps": steps}

    def results(self) -> Results | None:
        """If they are up to date."""
        results = Results.read(self.results_file) if self.results_file.exists() else None
        return results if results and results.basis == self.basis() else None

    def is_finished(self) -> bool:
        return self.results() is not None and all(run.is_finished() for run in self.planned_runs())
