"""A user's own task and network, small enough to train in a moment, with faults on demand."""

import os
import signal
import time
from pathlib import Path

import torch
from torch import nn

import hpcml


class Net(nn.Module):
    def __init__(self, inputs: int, width: int = 16, batch_norm: bool = False, dropout: float = 0.0):
        super().__init__()
        norm = nn.BatchNorm1d(width) if batch_norm else nn.Identity()
        self.layers = nn.Sequential(
            nn.Linear(inputs, width), norm, nn.Tanh(), nn.Dropout(dropout), nn.Linear(width, 1)
        )

    def forward(self, x):
        return self.layers(x)[:, 0]


class ToyOptions(hpcml.Options):
    noise: float = 0.05
    step_seconds: float = 0
    """Slows training down without changing its result."""
    fault: str | None = None
    torch_noise: bool = False


class Toy(hpcml.Task[ToyOptions]):
    options_type = ToyOptions
    networks = {"net": Net}
    score_name = "mse"
    max_threads = 1

    def batch(self, examples, draws):
        x = examples["x"] + self.options.noise * draws.normal("noise", examples["x"].shape[1])
        return {"x": x, "y": examples["y"]}

    def build_model(self, network):
        return network(inputs=self.schema.arrays["x"].shape[0])

    def loss(self, model, batch):
        x = batch["x"]
        if model.training:
            time.sleep(self.options.step_seconds)
            x = x + 0.05 * torch.randn_like(x) if self.options.torch_noise else x
            if self.options.fault == "memory":
                raise torch.OutOfMemoryError("out of memory")
            if self.options.fault == "death":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.options.fault == "slow until requeued" and "SLURM_RESTART_COUNT" not in os.environ:
                time.sleep(2)
            if self.options.fault == "home":
                raise RuntimeError(f"home is {Path.home()}")
        loss = (model(x).float() - batch["y"]).square()
        return loss * torch.nan if self.options.fault == "nan" else loss
