"""A paper's tables and figures, as files and as one page."""

import io
import re

from hpcml import plugins
from hpcml.engine.paper import Paper
from hpcml.files import write_atomic
from hpcml.reports import figures
from hpcml.reports.page import template
from hpcml.runs.reproduction import Reproduction, Results
from hpcml.runs.tables import write_csv
from hpcml.stores.store import Store


def write_results(folder: Reproduction) -> None:
    record, basis, runs = folder.record(), folder.basis(), folder.finished_runs()
    kind = plugins.load("paper", record.paper)
    paper: Paper = kind(kind.options_type.parse(record.options))
    stores = {path.stem: Store(path) for path in sorted((folder.path / "stores").glob("*.zarr"))}
    found = paper.findings(runs, {name: store for name, store in stores.items() if store.manifest})

    tables = {
        caption: {name: [_plain(cell) for cell in cells] for name, cells in columns.items()}
        for caption, columns in found.tables.items()
    }
    for caption, columns in tables.items():
        write_csv(folder.page.with_name(f"{_file_name(caption)}.csv"), columns)
    for caption, figure in found.figures.items():
        figure.savefig(content := io.BytesIO(), format="pdf", dpi=200)
        write_atomic(folder.page.with_name(f"{_file_name(caption)}.pdf"), content.getvalue())
    images = figures.as_images(found.figures)
    page = template("findings.html").render(
        title=paper.title, notes=found.notes, tables=tables, images=images, runs=runs
    )
    write_atomic(folder.page, page)
    Results(basis=basis, tables=tables, notes=found.notes).write(folder.results_file)


def _file_name(caption: str) -> str:
    return re.sub(r"\W+", "-", caption.partition(":")[0].lower()).strip("-")


def _plain(cell: object) -> object:
    """JSON has neither NumPy's numbers nor NaN."""
    value = cell.item() if hasattr(cell, "item") else cell
    return None if value != value else value
