"""A user's own data, model and simulator, on the Slurm that cluster.py starts."""

import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

import hpcml
from hpcml.runs.squeue import slurm
from hpcml.stores.store import Store
from tests.support import ROOT, results, saved_steps, wait_until

pytestmark = pytest.mark.slurm
HERE = hpcml.Profile(cpus_per_node=1)
SIMULATOR = """
import numpy as np
import torch
from springs import record

def shaky(rng, jitter_mm=0.0):
    row = record(rng)
    return row | {"x": row["x"] + jitter_mm * (np.random.randn(64) + torch.randn(64).numpy())}
"""


def site(**keys):
    return hpcml.Profile(launcher="slurm", time="10", warning_seconds=30, cpus_per_node=1, **keys)


def queue():
    return slurm("squeue", "--noheader", "--format=%T").split()


def test_the_example_goes_from_import_to_prediction_through_a_kill():
    shutil.copytree(ROOT / "examples", ".", dirs_exist_ok=True)
    runpy.run_path("springs.py", run_name="__main__")
    data = hpcml.import_files("springs.h5", {"x": "sensor/position", "y": "frequency"}, out="springs.zarr")

    # Held in the queue while its source is spoilt, so only the store's copy can make these rows.
    Path("shaky.py").write_text(SIMULATOR)
    keys = {"samples": 24, "jitter_mm": 0.1}
    here = hpcml.simulate("shaky.py:shaky", "here.zarr", keys, on=HERE)
    queued = hpcml.simulate("shaky.py:shaky", "queued.zarr", keys, on=site(nodes=2, sbatch={"hold": True}))
    for name in ("shaky.py", "springs.py"):
        Path(name).write_text("raise SystemExit('edited')")
    slurm("scontrol", "release", queued.job)

    keys = {"data": data, "model.class": "model.py:Net", "epochs": 6}
    search = hpcml.sweep("supervised", keys, space="space.yaml", trials=3, on=site(), wait=True)
    best, keys = search.path / "best.yaml", {"epochs": 20, "checkpoint_seconds": 0.2}
    run = hpcml.train(best, keys, seeds=10, on=site(), run="run")
    wait_until(lambda: saved_steps(run))
    slurm("scancel", "--full", "--signal=KILL", run.job)
    wait_until(lambda: not queue())
    assert hpcml.status(run)[0].state == "interrupted"
    assert Store(queued).checksum == Store(here).checksum

    resumed = hpcml.resume(run)
    undisturbed = hpcml.train(best, keys, seeds=10, on=HERE)
    wait_until(lambda: not queue())
    assert resumed.job != run.job and len(results(run)) == 10 and results(run) == results(undisturbed)
    frequency_hz = hpcml.predict(run, "new.csv", out="out.csv").prediction.mean
    np.testing.assert_allclose(frequency_hz, [2.85, 2.93, 1.59], atol=0.3)
