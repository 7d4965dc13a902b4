"""Training members without a job, and so without the seconds that Ray takes to start."""

import os
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import hpcml
from hpcml.engine.pack import Pack
from hpcml.engine.team import Team
from hpcml.runs.folder import MemberFolder, Run
from tests.support import ROOT

ONE_CPU = hpcml.Profile(cpus_per_node=1, gpus_per_node=0)


def train_pack(run, members, should_stop=lambda: False, at_once=1):
    Pack(run, Team(torch.device("cpu")), 1, should_stop).train(members, run.recipe.epochs, at_once)


def twins(run, tmp_path):
    return [MemberFolder(tmp_path / "twins" / member.name, member.overrides) for member in run.members()]


def train_as_team(run, member, workers):
    """Over gloo, on the loopback interface."""
    command = [sys.executable, "-m", "tests.engine.packs", run.path, member.path, str(workers)]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    team = [subprocess.Popen([*command, str(rank)], cwd=ROOT, env=environment) for rank in range(workers)]
    try:
        assert [worker.wait(200) for worker in team] == [0] * workers
    finally:
        for worker in team:
            worker.kill()


def _work(run, member, workers, rank):
    meeting = Path(run, "team").as_uri()
    dist.init_process_group("gloo", init_method=meeting, world_size=int(workers), rank=int(rank))
    pack = Pack(Run(run), Team.here(use_gpu=False, distributed=True), 1, lambda: False)
    pack.train([MemberFolder(Path(member), {})], Run(run).recipe.epochs)
    dist.destroy_process_group()


if __name__ == "__main__":
    _work(*sys.argv[1:])
