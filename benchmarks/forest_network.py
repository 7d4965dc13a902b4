"""An epoch of the paper's forest network, beside plain PyTorch with all threads.

Both sides have the data in memory, and the same model, batch size, noise level, schedule and validation.
The baseline is eager float32 with torch's own layers, a stock optimiser and a shuffling DataLoader.
"""

import argparse
import tempfile
import time
from pathlib import Path
from types import MethodType

import torch
from torch import nn
from torch.utils.data import DataLoader

import hpcml
from benchmarks import common, plain
from hpcml.engine.assembly import Assembly
from hpcml.engine.optimizer import learning_rate
from hpcml.forest.paper_network import Dense, PooledConv
from hpcml.runs.folder import Run


def train_plainly(run: Run) -> tuple[float, float]:
    """Seconds, and the best validation error in K."""
    recipe, device = run.recipe, "cuda" if torch.cuda.is_available() else "cpu"
    data = plain.load(run)
    torch.manual_seed(recipe.seed)

    def noisy(flux: torch.Tensor) -> torch.Tensor:
        return flux + torch.randn_like(flux) / recipe.task["snr"]

    assembly = Assembly(recipe)
    task = assembly.task(run.record.data_schema)
    model = assembly.model(task)
    flux, truth = data[0][:256]
    task.calibrate(model, {"x": noisy(flux), "y": truth})
    for module in model.to(device).modules():
        if stock := {PooledConv: PooledConv.plain, Dense: nn.Linear.forward}.get(type(module)):
            module.forward = MethodType(stock, module)

    training = DataLoader(data[0], recipe.batch_size, shuffle=True, drop_last=True)
    validation = DataLoader(data[1], 2 * recipe.batch_size)
    optimizer = torch.optim.AdamW(model.parameters(), recipe.lr, weight_decay=recipe.weight_decay)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: learning_rate(recipe, step, len(training), recipe.epochs) / recipe.lr
    )
    started, scores, spread_k = time.perf_counter(), [], float(truth.std())
    for _ in range(recipe.epochs):
        model.train()
        for x, y in training:
            optimizer.zero_grad()
            (nn.functional.l1_loss(model(noisy(x.to(device))), y.to(device)) / spread_k).backward()
            optimizer.step()
            schedule.step()
        model.eval()
        with torch.no_grad():
            errors = [(model(noisy(x.to(device))) - y.to(device)).abs().mean(1) for x, y in validation]
        scores.append(torch.cat(errors).mean().item())
    return time.perf_counter() - started, min(scores)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--data", type=Path, help="a forest store; by default the full one is simulated")
    options.add_argument("--epochs", type=int, default=3)
    arguments = options.parse_args()
    kept = Path(tempfile.gettempdir()) / "hpcml-benchmark-forest.zarr"
    store, epochs = arguments.data or hpcml.simulate("forest", kept).path, arguments.epochs

    with tempfile.TemporaryDirectory() as folder:
        whole = common.time_command(
            "train", "forest/paper", f"data={store}", f"epochs={epochs}", "--run", folder
        )
        run = Run(folder)
        record = run.members()[0].record()
        seconds, score = train_plainly(run)
    print(f"Times are for an epoch. hpcml's whole command, with reading and saving, took {whole:.1f} s.")
    ours, theirs = (record.seconds / epochs, record.best_score), (seconds / epochs, score)
    common.compare("plain PyTorch", ours, theirs, target=3, score="MAE in K")


if __name__ == "__main__":
    main()
