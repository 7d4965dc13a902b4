from pathlib import Path

import pytest

import hpcml
from hpcml.commands import progress
from tests.support import start_cli, wait_until

GATED = """
import pathlib, time

def simulate(rng, row, gate: str):
    while row == 150 and not pathlib.Path(gate).exists():
        time.sleep(0.05)
    return {"x": rng.normal(size=2)}
"""


@pytest.fixture
def gate(tmp_path):
    """The simulation stalls part of the way through, until this file exists."""
    Path("gated.py").write_text(GATED)
    return tmp_path / "gate"


def test_a_dry_run_refuses_a_path_that_the_real_one_would(store):
    with pytest.raises(hpcml.InputError, match="already holds another store"):
        hpcml.simulate("reionization", store, {"samples": 16}, dry_run=True)


def test_a_store_in_the_making_says_how_far_it_is_and_that_its_job_is_live(gate):
    process = start_cli(
        "simulate", "gated.py:simulate", "out.zarr", "samples=200", f"gate={gate}", "--cpus", "1"
    )
    try:
        logs = Path("out.zarr.jobs").glob
        wait_until(lambda: any("shard 1 of" in log.read_text() for log in logs("*/part-0/*.log")))
        with pytest.raises(hpcml.InputError, match=r"has [1-9]\d* of \d+ shards, and process .* is at work"):
            hpcml.info("out.zarr")
    finally:
        gate.touch()
        assert process.wait(60) == 0
    assert hpcml.info("out.zarr").schema.rows == 200


def test_progress_off_a_terminal_is_a_line_for_each_change(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.01)
    fractions = [0.1, 0.1, 0.104, 0.999, 0.999]
    with progress.shown_progress("out.zarr", lambda: fractions.pop(0) if fractions else 0.999):
        wait_until(lambda: not fractions)
    assert capsys.readouterr().err.splitlines() == ["out.zarr: 10%", "out.zarr: 99%"]
