"""One model in training: its state, and the loop that advances it."""

import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field

import torch
from torch import Tensor

from hpcml.engine import graphs, shortcuts
from hpcml.engine.assembly import Assembly
from hpcml.engine.checkpoints import Saved
from hpcml.engine.data import Examples
from hpcml.engine.draws import Draws, derive_seed
from hpcml.engine.objective import BFLOAT16, Objective
from hpcml.engine.optimizer import Adam, learning_rate
from hpcml.engine.team import Team
from hpcml.errors import InputError, RunError

_CALIBRATION_VALUES = 2**21
_PROBE_EXAMPLES = 64


@dataclass
class Progress:
    """All of a member's state that is not a tensor."""

    shortcuts: list[str]
    step: int = 0
    seconds: float = 0
    best_epoch: int = 0
    history: list[dict[str, float]] = field(default_factory=list)
    """One entry for each finished epoch."""

    @property
    def epoch(self) -> int:
        return len(self.history)

    @property
    def best_score(self) -> float | None:
        return self.history[self.best_epoch - 1]["score"] if self.history else None


class Member:
    def __init__(
        self,
        assembly: Assembly,
        training: Examples,
        validation: Examples,
        schedule_epochs: int,
        team: Team,
        saved: Saved | None,
    ) -> None:
        self.recipe, self.team = assembly.recipe, team
        self._training, self._validation, self._schedule_epochs = training, validation, schedule_epochs
        # Every step has a whole batch; the few examples left over differ from epoch to epoch.
        self.batch_size = min(self.recipe.batch_size, len(training))
        self.steps_per_epoch = len(training) // self.batch_size
        if self.batch_size < team.size:
            raise InputError(f"{team.size} workers cannot share a batch of {self.batch_size}")

        self._model = assembly.model(training.task).to(team.device)
        self._objective = Objective(training.task, self._model)
        self.progress = Progress(**saved.values) if saved else self._begin()
        if not shortcuts.has_bfloat16(team.device):
            self._drop_bfloat16()
        self._objective.use(self.progress.shortcuts)
        self._optimizer = Adam(self._model, self.recipe, team.device)
        self._loss_sum = torch.zeros((), dtype=torch.float64, device=team.device)
        self.best_weights = {name: tensor.clone() for name, tensor in self._model.state_dict().items()}
        if saved:
            self._restore(saved.tensors)
        self._parallel = team.parallel(self._objective)
        self._replay: graphs.Step | None = None
        self._capture()

    def _begin(self) -> Progress:
        sample = self._training.shuffled("calibration")
        numbers = sample[0, : max(256, _CALIBRATION_VALUES // self._training.values_per_example)]
        shortcuts.seed_torch(0, self.team.device)
        with torch.no_grad():
            self._training.task.calibrate(self._model, self._training.fixed_batch(numbers))
        numbers, keys = sample[:, : min(_PROBE_EXAMPLES, self.batch_size)]
        bfloat16 = self.recipe.precision == "auto" and shortcuts.has_bfloat16(self.team.device)
        batch = self._training.batch(numbers, Draws(keys))
        return Progress(
            self.team.from_leader(shortcuts.choose(self._objective, batch, Draws(keys), bfloat16))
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
        while progress.epoch < until_epoch and not self.stopped_early:
            batches = self._batches(progress.epoch)
            for batch in range(progress.step % self.steps_per_epoch, self.steps_per_epoch):
                started = time.perf_counter()
                lr = learning_rate(recipe, progress.step, self.steps_per_epoch, self._schedule_epochs)
                self._optimizer.lr.fill_(lr)
                shortcuts.seed_torch(step_seed + progress.step, team.device)
                (self._replay or self._step)(batches[:, batch])
                progress.step += 1
                if batch + 1 == self.steps_per_epoch:
                    self._finish_epoch(lr)
                progress.seconds += time.perf_counter() - started
                yield

    def _batches(self, epoch: int) -> Tensor:
        """Shape (2, steps, this worker's share of a batch): example numbers, and the keys of their draws."""
        order = self._training.shuffled(self.recipe.seed, epoch)[:, : self.steps_per_epoch * self.batch_size]
        return order.unflatten(1, (-1, self.batch_size))[:, :, self.team.share(self.batch_size)]

    def _step(self, selection: Tensor) -> None:
        numbers, keys = selection
        draws = Draws(keys)
        loss = self._parallel(self._training.batch(numbers, draws), draws).sum()
        # DDP averages over workers, whose shares may be unequal; each example must count the same.
        (loss * (self.team.size / self.batch_size)).backward()
        self._optimizer.step()
        self._loss_sum += self.team.total(loss.detach())

    def _capture(self) -> None:
        if self.team.device.type == "cuda" and self.team.size == 1:
            self._replay = None
            self._optimizer.lr.fill_(self.recipe.lr)
            selections = [self._batches(epoch)[:, 0] for epoch in range(2)]
            self._replay = graphs.capture(self._step, selections, list(self.tensors().values()))
            self._model.zero_grad()

    def _finish_epoch(self, lr: float) -> None:
        progress = self.progress
        self.team.synchronise_buffers(self._model)
        self._model.eval()
        score = self._validate()
        loss = self._loss_sum.item() / (self.steps_per_epoch * self.batch_size)
        if not math.isfinite(loss + score):
            raise RunError(f"diverged in epoch {progress.epoch + 1} (loss {loss:.3g}, score {score:.3g})")
        too_coarse = BFLOAT16 in progress.shortcuts and not self._bfloat16_holds()
        self._model.train()
        self._loss_sum.zero_()

        if progress.best_score is None or score < progress.best_score:
            progress.best_epoch = progress.epoch + 1
            for name, tensor in self._model.state_dict().items():
                self.best_weights[name].copy_(tensor)
        entry = {"epoch": progress.epoch + 1, "step": progress.step, "lr": lr, "loss": loss, "score": score}
        progress.history.append(entry)
        if too_coarse:
            self._drop_bfloat16()
            self._objective.use(progress.shortcuts)
            self._capture()

    @torch.no_grad()
    def _validate(self) -> float:
        """In float32, as the model will be used."""
        validation, team = self._validation, self.team
        shortcuts.seed_torch(0, team.device)
        total = torch.zeros_like(self._loss_sum)
        for numbers in validation.evaluation_batches(self.batch_size // team.size)[team.rank :: team.size]:
            total += validation.task.error(self._model, validation.fixed_batch(numbers)).double().sum()
        return self.team.total(total).item() / len(validation)

    def _bfloat16_holds(self) -> bool:
        batch = self._validation.fixed_batch(self._validation.shuffled("probe")[0, :_PROBE_EXAMPLES])
        return self.team.from_leader(shortcuts.bfloat16_holds(self._objective, batch, self.team.device))

    def _drop_bfloat16(self) -> None:
        self.progress.shortcuts = [name for name in self.progress.shortcuts if name != BFLOAT16]
