"""A Ray Train team of one, which is all of NCCL that a single GPU allows."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import ray
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import hpcml
from hpcml.cluster import ray_settings
from hpcml.cluster.ddp import call_in_team
from hpcml.cluster.plan import Plan
from hpcml.engine.team import Team
from hpcml.runs.jobs import Jobs
from tests.support import ROOT


def findings(run, gpus):
    """What the worker saw. `run` lends its job's folder."""
    with tempfile.TemporaryDirectory(dir="/tmp") as private:  # Ray's socket paths must be short.
        environment = ray_settings.private_environment(Path(private), hpcml.Profile())
        command = [sys.executable, "-m", __name__, run, str(gpus)]
        subprocess.run(command, cwd=ROOT, env=environment, check=True, timeout=200)
    return json.loads(Path(run, "team.json").read_text())


def _work(part, gpus):
    device = Team.here(bool(gpus), distributed=True).device
    model = DistributedDataParallel(torch.nn.Linear(1, 1).to(device), find_unused_parameters=True)
    model(torch.full((1,), 3.0, device=device)).backward()
    dist.broadcast_object_list(box := [model.module.weight.grad.item()], src=0)
    found = {"backend": dist.get_backend(), "device": device.type, "gradient": box[0]}
    (part.target / "team.json").write_text(json.dumps(found))


if __name__ == "__main__":
    run, gpus = Path(sys.argv[1]), int(sys.argv[2])
    private = os.environ[ray_settings.PRIVATE_FOLDER]
    ray.init(address="local", num_cpus=2, num_gpus=gpus, include_dashboard=False, _temp_dir=private)
    call_in_team(Plan(1, 1, 1, gpus, 1), _work, Jobs(run / "jobs").all()[0].parts[0], gpus)
