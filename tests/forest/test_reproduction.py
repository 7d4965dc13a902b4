import io
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import hpcml
from hpcml.engine.assembly import Assembly
from hpcml.engine.prediction import Prediction
from hpcml.forest.paper import cells, published, scoring
from hpcml.forest.paper.bubbles import RADIUS_MPC_H, bubble_mask
from hpcml.forest.reproduction import ForestPaper, ForestPaperOptions
from hpcml.options import Options
from hpcml.runs.folder import Run
from hpcml.stores.store import Store

HOTTEST = cells.SMALL[-1]
ONE_DEVICE = hpcml.Profile(cpus_per_node=1)


def paper(**keys):
    return ForestPaper(ForestPaperOptions(**keys))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(
        hpcml.simulate(
            "forest", tmp_path_factory.mktemp("forest") / "z3.zarr", {"sightlines": 32}, on=ONE_DEVICE
        ).path
    )


@pytest.fixture(scope="module")
def run(store):
    """The planned cell, with the small network in place of the paper's."""
    keys = paper().runs()[HOTTEST.name].overrides | {"data": store.path, "epochs": 1}
    return Run(hpcml.train("forest/resnet", keys, run=store.path.with_name("run"), on=ONE_DEVICE).path)


@pytest.fixture(scope="module")
def findings(store, run):
    return paper().findings({HOTTEST.name: run, cells.ACROSS.name: run}, {"z3": store})


def rows_of(findings, name):
    (columns,) = (table for caption, table in findings.tables.items() if caption.startswith(f"{name}:"))
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def test_the_small_scale_is_a_part_of_the_full_grid_and_every_run_is_valid():
    small, full = paper().runs(), paper(scale="paper").runs()
    assert len(full) == 54 + 2
    assert all(full[name] == planned for name, planned in small.items())
    for planned in full.values():
        assert planned.store in paper().stores()
        Assembly.load(planned.recipe, planned.overrides)


def test_the_published_numbers_sit_in_their_cells():
    assert published.ENERGY_RATIO[cells.Cell(3, 20, 20_000, 25)] == (0.69, 0.35)
    assert published.ENERGY_RATIO[cells.Cell(2.5, 50, 30_000, 50)] == (1.27, 0.17)
    assert published.ACROSS_REDSHIFTS[HOTTEST] == (0.88, 0.06)


def test_a_cell_is_scored_as_evaluate_scores_it_and_the_rest_are_not_run(findings, run):
    metrics = hpcml.evaluate(run.path).metrics
    expected = f"{metrics['energy_ratio']:.2f} ± {metrics['energy_ratio_scatter']:.2f}"
    for table, rows in ("Table 2", 27), ("Table 4", 9):
        assert [row["forest/paper"] for row in rows_of(findings, table)] == [
            expected if cell == HOTTEST else "not run" for cell in cells.GRID[:rows]
        ]
    assert {row["forest/paper"] for row in rows_of(findings, "Table 3")} == {"not run"}
    errors = rows_of(findings, "Errors")[cells.GRID.index(HOTTEST)]
    assert errors["forest/paper, K"] == pytest.approx(metrics["mae"], abs=0.51)
    assert errors["forest/general, K"] == "not run"


def test_the_papers_figures_draw_with_labelled_axes(findings):
    numbers = [caption.partition(":")[0].removeprefix("Figure ") for caption in findings.figures]
    assert numbers == ["1", "2", "3", "5", "6", "6b", "7", "8"]
    for figure in findings.figures.values():
        assert figure.axes[0].get_ylabel() and any(axes.get_xlabel() for axes in figure.axes)
    findings.figures["Figure 8: bubbles at 30,000 K"].savefig(io.BytesIO(), dpi=20)


def test_an_empty_folder_has_tables_and_no_figures():
    findings = paper().findings({}, {})
    assert rows_of(findings, "Random relation")[0]["forest/paper"] == "not run"
    assert not findings.figures


def test_a_network_is_told_only_what_it_asks_and_its_intervals_are_scored(store):
    class Conditions(Options):
        snr: float | None = None

    @dataclass(frozen=True, kw_only=True)
    class Intervals(Prediction):
        interval_68: np.ndarray

    def predict(flux, snr):
        assert snr == 50
        flat = np.full_like(flux, 1e4)
        return Intervals.of(flat[None], interval_68=np.stack([0 * flat, 2 * flat], axis=1))

    gas = scoring.HeldOutGas(store)
    task = gas.task(cells.SMALL[1])
    batch = gas.observe(task)
    network = SimpleNamespace(predict=predict, task=SimpleNamespace(conditions_type=Conditions))
    covered = scoring.score(network, task, batch).measures["interval_68"]
    assert covered == pytest.approx(float(torch.mean((batch["y"] <= 2e4).float())))


@pytest.mark.parametrize("seed", range(3))
def test_four_whole_bubbles_lie_in_the_periodic_plane(seed):
    position = np.arange(0.5, 400)
    assert bubble_mask(position, position, 400, seed).sum() == pytest.approx(
        4 * np.pi * RADIUS_MPC_H**2, rel=0.01
    )
