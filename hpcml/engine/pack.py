"""Training members that share a device and one copy of the data. Every way of launching ends up here."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing

import torch

from hpcml.engine import warm_start
from hpcml.engine.assembly import Assembly
from hpcml.engine.hardware import on_stream, repeatable, synchronise, usable_cpus
from hpcml.engine.journal import Journal
from hpcml.engine.member import Member
from hpcml.engine.streaming import Split, Streamed, load_split
from hpcml.engine.team import Team
from hpcml.errors import InputError, JobError, RunError, one_line
from hpcml.files import full_disk_named
from hpcml.lease import Lease
from hpcml.runs.folder import MemberFolder, Run
from hpcml.runs.identity import store_of
from hpcml.runs.records import Layout
from hpcml.stores.store import StoreError

_POLL_SECONDS = 0.25
"""Between looks at the stop flag, which may be a file on a shared file system."""
_REPORT_SECONDS = 2.0
_SPLITS = ("train", "validation")

logger = logging.getLogger(__name__)


class Pack:
    """Keeps the data on the device from one call of `train` to the next."""

    def __init__(self, run: Run, team: Team, threads: int, should_stop: Callable[[], bool]) -> None:
        self._run, self._team, self._threads, self._should_stop = run, team, threads, should_stop
        self._data: tuple[tuple, Split, Split] | None = None
        self._is_streaming = False

    def train(self, folders: Sequence[MemberFolder], until_epoch: int, at_once: int = 1) -> None:
        """Bring each member to `until_epoch`, or record why not. If told to stop, save and return."""
        for first in range(0, len(folders), at_once):
            group = folders[first : first + at_once]
            if self._team.from_leader(self._should_stop()):
                return
            crowded_out = self._train_together(group, until_epoch)
            if len(group) > 1:
                self.train(crowded_out, until_epoch)

    def _train_together(self, folders: Sequence[MemberFolder], until_epoch: int) -> list[MemberFolder]:
        """Step each in turn, on a CUDA stream of its own. Returns those that ran out of memory."""
        team, crowded_out = self._team, []
        with repeatable(team.device, self._threads), ExitStack() as stack:
            turns = []
            for slot, folder in enumerate(folders):
                stream = on_stream(team.device, slot)
                turns.append(
                    (folder, stream, stack.enter_context(closing(self._train_one(folder, until_epoch))))
                )
            while turns:
                for turn in list(turns):
                    folder, stream, steps = turn
                    try:
                        with stream:
                            next(steps)
                    except StopIteration as end:
                        turns.remove(turn)
                        if isinstance(end.value, torch.OutOfMemoryError):
                            crowded_out.append(folder)
        if team.device.type == "cuda":
            torch.cuda.empty_cache()  # Other processes may share the GPU.
        return crowded_out

    def _train_one(self, folder: MemberFolder, until_epoch: int) -> Generator[None, None, Exception | None]:
        """Returns what it failed with. A member's failure is its own: the rest of the pack goes on."""
        team = self._team
        with ExitStack() as stack:
            journal = None
            if team.leads:
                journal = stack.enter_context(
                    closing(Journal(folder, stack.enter_context(Lease(folder.path))))
                )
            if team.from_leader(folder.has_reached(until_epoch)):
                return None
            try:
                with full_disk_named(folder.path):
                    yield from self._steps(folder, until_epoch, journal)
            except JobError:
                raise
            except (OSError, StoreError) as error:
                raise JobError(one_line(error)) from error
            except Exception as error:
                expected = isinstance(error, InputError | RunError)
                logger.error("%s: %s", folder.name, one_line(error), exc_info=not expected)
                # In a team, an unexpected error may be only the sign that another worker was killed.
                if journal and (expected or team.size == 1):
                    journal.fail(one_line(error))
                synchronise(team.device)  # Raises if the error has left CUDA unusable in this process.
                if team.size > 1:  # The other workers may be waiting for this one: the team is spent.
                    raise
                return error.with_traceback(None)
        return None

    def _steps(self, folder: MemberFolder, until_epoch: int, journal: Journal | None) -> Iterator[None]:
        if self._is_streaming:  # Each member has its own order, and the budget is for one buffer.
            while self._is_streaming:
                yield
            if self._should_stop():
                return
        assembly = Assembly(self._run.recipe.with_overrides(folder.overrides), self._run.code)
        data = self._examples(assembly)
        self._is_streaming = isinstance(data[0], Streamed)
        try:
            yield from self._member_steps(assembly, data, folder, until_epoch, journal)
        finally:
            self._is_streaming = False

    def _member_steps(
        self,
        assembly: Assembly,
        data: tuple[Split, Split],
        folder: MemberFolder,
        until_epoch: int,
        journal: Journal | None,
    ) -> Iterator[None]:
        run, team = self._run, self._team
        layout = team.from_leader(self._layout(folder))
        torch.set_num_threads(layout.threads)
        saved = team.from_leader(journal.latest_checkpoint() if journal else None)
        warm_weights = warm_start.weights_for(run, assembly.recipe.seed)
        member = Member(assembly, *data, run.record.schedule_epochs, team, saved, warm_weights)
        del saved
        if journal:
            journal.begin(member, layout)

        stop = _Poll(self._should_stop, team)
        reported_at = time.monotonic()
        for _ in member.steps(until_epoch):
            if stop.is_set():
                break
            if journal and time.monotonic() - journal.saved_at >= member.recipe.checkpoint_seconds:
                journal.save(member)
            elif journal and time.monotonic() - reported_at >= _REPORT_SECONDS:
                journal.report(member)
                reported_at = time.monotonic()
            yield
        if journal:
            finished = member.stopped_early or member.progress.epoch >= member.recipe.epochs
            journal.save(member, "done" if finished else "interrupted")

    def _layout(self, folder: MemberFolder) -> Layout:
        """The number of threads changes how sums round, so a member keeps its own where it can."""
        offered = Layout(device=self._team.device.type, workers=self._team.size, threads=self._threads)
        before = folder.record().layout
        same_kind = before and (before.device, before.workers) == (offered.device, offered.workers)
        return before if before and same_kind and before.threads <= usable_cpus() else offered

    def _examples(self, assembly: Assembly) -> tuple[Split, Split]:
        """The test split is never read here."""
        recipe = assembly.recipe
        if self._data is None or self._data[0] != (recipe.task, recipe.memory_gib):
            self._data = None
            task, device = assembly.task(self._run.record.data_schema), self._team.device
            try:
                store = store_of(self._run)  # It may have been replaced while the job was queued.
                training, validation = (
                    load_split(task, store, name, device, recipe.memory_gib) for name in _SPLITS
                )
            except InputError as error:
                raise JobError(str(error)) from None
            synchronise(device)  # Other members' streams will read it.
            self._data = (recipe.task, recipe.memory_gib), training, validation
        return self._data[1:]


class _Poll:
    """The stop flag, seen by all workers of a team at the same step, and not read at every one."""

    def __init__(self, should_stop: Callable[[], bool], team: Team) -> None:
        self._should_stop, self._team = should_stop, team
        self._interval = self._countdown = 1
        self._polled_at = time.monotonic()

    def is_set(self) -> bool:
        self._countdown -= 1
        if self._countdown:
            return False
        step_seconds = (time.monotonic() - self._polled_at) / self._interval
        interval = max(1, min(2 * self._interval, int(_POLL_SECONDS / step_seconds)))
        stop, self._interval = self._team.from_leader((self._team.leads and self._should_stop(), interval))
        self._countdown, self._polled_at = self._interval, time.monotonic()
        return stop
