"""A team of DDP workers under Ray Train: NCCL on GPUs, gloo on CPUs."""

import os
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
import torch.distributed as dist
from ray.train import RunConfig, ScalingConfig, TrainingFailedError
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from hpcml.cluster.lanes import blame
from hpcml.cluster.plan import Plan
from hpcml.cluster.ray_settings import PRIVATE_FOLDER
from hpcml.runs.jobs import Part


@dataclass
class _OneMachine(TorchConfig):
    """Workers meet through a private file: torch's TCP rendezvous listens on every interface, for anyone."""

    meeting_file: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True  # NCCL needs to see its peers' devices.

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        size = len(worker_group)
        ray.get(
            [
                worker_group.execute_single_async(rank, _join, backend_config, rank, size)
                for rank in range(size)
            ]
        )


def _join(config: _OneMachine, rank: int, size: int) -> None:
    dist.init_process_group(
        config.backend, store=dist.FileStore(config.meeting_file, size), rank=rank, world_size=size
    )


def call_in_team(plan: Plan, function: Callable[..., None], part: Part, *arguments: Any) -> None:
    """Checkpoints and restarts are hpcml's own, so Ray Train only places the workers and watches them."""
    name, backend = secrets.token_hex(8), "nccl" if plan.gpus else "gloo"
    config = TorchConfig(backend)
    if PRIVATE_FOLDER in os.environ and part.job.record.profile.nodes == 1:
        config = _OneMachine(backend, meeting_file=f"{os.environ[PRIVATE_FOLDER]}/{name}")
    trainer = TorchTrainer(
        lambda: function(part, *arguments),
        torch_config=config,
        scaling_config=ScalingConfig(
            num_workers=plan.workers, use_gpu=bool(plan.gpus), resources_per_worker={"CPU": plan.threads}
        ),
        run_config=RunConfig(name=name, storage_path=str(part.path / "ray")),
    )
    try:
        trainer.fit()
    except TrainingFailedError as error:
        causes = [blame(cause) for cause in getattr(error, "worker_failures", {0: error}).values()]
        raise causes[0] from None
