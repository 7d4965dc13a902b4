"""An epoch of the paper's forest network, beside plain PyTorch with all threads.

Both sides have the data in memory, and the same model, batch size, noise level, schedule and validation.
The baseline has torch's own layers. Neither side rolls the sightlines.
"""

import time
from types import MethodType

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from benchmarks import common
from benchmarks.baselines import plain
from benchmarks.common import Result
from hpcml.forest.paper_network import Dense, PooledConv
from hpcml.runs.folder import Run


class ForestTraining(plain.Training):
    def __init__(self, run: Run) -> None:
        super().__init__(run.recipe, run.record.data_schema, plain.load(run))
        for module in self.model.modules():
            if stock := {PooledConv: PooledConv.plain, Dense: nn.Linear.forward}.get(type(module)):
                module.forward = MethodType(stock, module)

    def noisy(self, flux: Tensor) -> Tensor:
        return flux + torch.randn_like(flux) / self.recipe.task["snr"]

    def calibration_batch(self, data: TensorDataset) -> dict[str, Tensor]:
        flux, truth = data[:256]
        return {"x": self.noisy(flux), "y": truth}

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.l1_loss(self.model(self.noisy(x)), y) / self.model.outputs.std.float()

    def errors(self, x: Tensor, y: Tensor) -> Tensor:
        return (self.model(self.noisy(x)) - y).abs().mean(1)


def main() -> None:
    epochs = common.epochs(__doc__, 3)
    keys = f"data={common.store('forest')}", f"epochs={epochs}", "task.roll=false"
    with common.scratch() as folder:
        whole = common.time_command("train", "forest/paper", *keys, "--run", folder)
        record = Run(folder).members()[0].record()
        training = ForestTraining(Run(folder))
    x, y = next(iter(training.training))
    training.loss(x.to(common.DEVICE), y.to(common.DEVICE)).backward()  # hpcml's time has no warm-up either.
    started = time.perf_counter()
    score = min(training.epochs())
    theirs = Result((time.perf_counter() - started) / epochs, score)

    print(f"Times are for an epoch. hpcml's whole command, with reading and saving, took {whole:.1f} s.")
    verdicts = common.Verdicts()
    verdicts.compare(
        "Plain PyTorch", Result(record.seconds / epochs, record.best_score), theirs, cpu=3, gpu=6
    )
    verdicts.finish()


if __name__ == "__main__":
    main()
