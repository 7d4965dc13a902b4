"""One model in training: its state, and the loop that advances it."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor

from hpcml.engine import graphs, shortcuts, warm_start
from hpcml.engine.assembly import Assembly
from hpcml.engine.checkpoints import Saved
from hpcml.engine.data import PROBE_EXAMPLES, shuffled
from hpcml.engine.draws import Draws, derive_seed
from hpcml.engine.objective import BFLOAT16, Objective
from hpcml.engine.optimizer import Optimizer, learning_rate
from hpcml.engine.progress import Progress
from hpcml.engine.streaming import Split
from hpcml.engine.team import Team
from hpcml.errors import InputError, RunError

_CALIBRATION_VALUES = 2**21, 2**25
"""Scales are fitted to 256 examples, or to as many as hold between this many values."""


class Member:
    def __init__(
        self,
        assembly: Assembly,
        training: Split,
        validation: Split,
        schedule_epochs: int,
        team: Team,
        saved: Saved | None,
        warm_weights: Path | None = None,
    ) -> None:
        self.recipe, self.team = assembly.recipe, team
        self._training, self._validation, self._schedule_epochs = training, validation, schedule_epochs
        self.batch_size = min(self.recipe.batch_size, len(training))
        self.steps_per_epoch = len(training) // self.batch_size
        if self.batch_size < team.size:
            raise InputError(f"{team.size} workers cannot share a batch of {self.batch_size}")
        if self.batch_size > training.largest_batch:
            raise InputError(
                f"memory_gib={self.recipe.memory_gib:g} streams batches of at most {training.largest_batch}: "
                "raise it, or lower batch_size"
            )

        self._allow_bfloat16 = team.from_leader(
            self.recipe.precision == "auto" and shortcuts.has_bfloat16(team.device)
        )
        self._model = assembly.model(training.task).to(team.device)
        self._objective = Objective(training.task, self._model)
        self.progress = Progress(**saved.values) if saved else self._begin(warm_weights)
        if not shortcuts.has_bfloat16(team.device):
            self._drop_bfloat16()
        self._objective.use(self.progress.shortcuts)
        self._optimizer = Optimizer(self._model, self.recipe, team.device, self._allow_bfloat16)
        self._loss_sum = torch.zeros((), dtype=torch.float64, device=team.device)
        self.best_weights = {name: tensor.clone() for name, tensor in self._model.state_dict().items()}
        if saved:
            self._restore(saved.tensors)
        elif warm_weights:
            score = self._assess()
            self.progress.start_score = score if math.isfinite(score) else None
        self._parallel = team.parallel(self._objective)
        self._replay: graphs.Step | None = None
        self._capture()

    def _begin(self, warm_weights: Path | None) -> Progress:
        fewest, most = (values // self._training.values_per_example for values in _CALIBRATION_VALUES)
        count = max(fewest, min(256, max(2, most)))
        sample = self._training.sample(count, "calibration")
        order = sample.shuffled("calibration")
        shortcuts.seed_torch(0, self.team.device)
        if warm_weights:
            warm_start.load(warm_weights, self._model)
        else:
            with torch.no_grad():
                sample.task.calibrate(self._model, sample.fixed_batch(order[0, :count]))
        positions, keys = order[:, : min(PROBE_EXAMPLES, self.batch_size)]
        batch = sample.batch(positions, Draws(keys))
        return Progress(
            self.team.from_leader(shortcuts.choose(self._objective, batch, Draws(keys), self._allow_bfloat16))
        )

    # State

    def tensors(self) -> dict[str, Tensor]:
        """The live tensors, not copies."""
        groups = {"model": self._model.state_dict(), "best": self.best_weights, "adam": self._optimizer.state}
        named = {f"{group}/{name}": value for group, state in groups.items() for name, value in state.items()}
        return named | {"loss_sum": self._loss_sum}

    def checkpoint(self) -> Saved:
        return Saved(self.tensors(), asdict(self.progress))

    def _restore(self, saved: dict[str, Tensor]) -> None:
        live = self.tensors()
        for name in sorted(live.keys() | saved.keys()):
            if name not in live or name not in saved or live[name].shape != saved[name].shape:
                raise InputError(
                    f"the checkpoint does not fit the model as the code now builds it, at {name}"
                )
            live[name].copy_(saved[name])

    @property
    def stopped_early(self) -> bool:
        patience = self.recipe.patience
        return patience is not None and self.progress.epoch - self.progress.best_epoch >= patience

    @property
    def active_shortcuts(self) -> list[str]:
        return self.progress.shortcuts + (["cuda_graph"] if self._replay else [])

    # The loop

    def steps(self, until_epoch: int) -> Iterator[None]:
        """Train, yielding after each step. At every yield, `checkpoint()` is all that is needed to go on."""
        progress, recipe, team = self.progress, self.recipe, self.team
        step_seed = derive_seed("steps", recipe.seed, team.rank)
        share = team.share(self.batch_size)
        selections = self._training.selections(recipe.seed, self.batch_size, progress.step, until_epoch)
        with closing(selections):
            while progress.epoch < until_epoch and not self.stopped_early:
                started = time.perf_counter()
                selection = next(selections)[:, share]
                lr = learning_rate(recipe, progress.step, self.steps_per_epoch, self._schedule_epochs)
                self._optimizer.lr.fill_(lr)
                shortcuts.seed_torch(step_seed + progress.step, team.device)
                (self._replay or self._step)(selection)
                progress.step += 1
                if progress.step % self.steps_per_epoch == 0:
                    self._finish_epoch(lr)
                progress.seconds += time.perf_counter() - started
                yield

    def _step(self, selection: Tensor) -> None:
        positions, keys = selection
        draws = Draws(keys)
        loss = self._parallel(self._training.batch(positions, draws), draws).sum()
        # DDP averages over workers, whose shares may be unequal; each example must count the same.
        (loss * (self.team.size / self.batch_size)).backward()
        self._optimizer.step()
        self._loss_sum += self.team.total(loss.detach())

    def _capture(self) -> None:
        if self.team.device.type == "cuda" and self.team.size == 1:
            self._replay = None
            self._optimizer.lr.fill_(self.recipe.lr)
            positions = torch.arange(self.batch_size, device=self.team.device)
            selections = [shuffled(positions, "graph", trial) for trial in range(2)]
            self._replay = graphs.capture(self._step, selections, list(self.tensors().values()))
            self._model.zero_grad()

    def _finish_epoch(self, lr: float) -> None:
        progress, graph_has = self.progress, self.progress.shortcuts
        self.team.synchronise_buffers(self._model)
        score = self._assess()
        loss = self._loss_sum.item() / (self.steps_per_epoch * self.batch_size)
        if not math.isfinite(loss + score):
            raise RunError(f"diverged in epoch {progress.epoch + 1} (loss {loss:.3g}, score {score:.3g})")
        self._loss_sum.zero_()

        if progress.best_score is None or score < progress.best_score:
            progress.best_epoch = progress.epoch + 1
            for name, tensor in self._model.state_dict().items():
                self.best_weights[name].copy_(tensor)
        entry = {"epoch": progress.epoch + 1, "step": progress.step, "lr": lr, "loss": loss, "score": score}
        progress.history.append(entry)
        if progress.shortcuts != graph_has:
            self._capture()

    @torch.no_grad()
    def _assess(self) -> float:
        """The validation score, in float32 as the model will be used. Drops bfloat16 if it is too coarse."""
        validation, team = self._validation, self.team
        self._model.eval()
        shortcuts.seed_torch(0, team.device)
        total = torch.zeros_like(self._loss_sum)
        for batch in validation.fixed_batches(self.batch_size // team.size, team.rank, team.size):
            total += validation.task.error(self._model, batch).double().sum()
        if BFLOAT16 in self.progress.shortcuts and not self._bfloat16_holds():
            self._drop_bfloat16()
            self._objective.use(self.progress.shortcuts)
        self._model.train()
        return team.total(total).item() / len(validation)

    def _bfloat16_holds(self) -> bool:
        sample = self._validation.sample(PROBE_EXAMPLES, "probe")
        batch = sample.fixed_batch(sample.shuffled("probe")[0, :PROBE_EXAMPLES])
        return self.team.from_leader(shortcuts.bfloat16_holds(self._objective, batch, self.team.device))

    def _drop_bfloat16(self) -> None:
        self.progress.shortcuts = [name for name in self.progress.shortcuts if name != BFLOAT16]
