"""What a member leaves in its folder as it trains."""

import json
import logging
import time
from collections.abc import Sequence
from pathlib import Path

from tensorboardX import RecordWriter
from tensorboardX.proto.event_pb2 import Event

from hpcml.engine import checkpoints
from hpcml.engine.member import Member
from hpcml.files import remove_partial_files, write_atomic
from hpcml.lease import Lease
from hpcml.runs.folder import MemberFolder
from hpcml.runs.records import Layout, State
from hpcml.runs.tables import cell_text

_LOG_SECONDS = 30
_NO_GAIN = "no epoch beat the warm start, so its weights are kept: try a lower lr"

logger = logging.getLogger(__name__)


class Journal:
    """Used only by the process that holds the member's lease."""

    def __init__(self, folder: MemberFolder, lease: Lease) -> None:
        self._folder, self._lease = folder, lease
        self._record = folder.record()
        self._curves: _Curves | None = None
        self._saved_best_epoch: int | None = None
        self.saved_at = self._logged_at = time.monotonic()
        remove_partial_files(folder.path)

    def latest_checkpoint(self) -> checkpoints.Saved | None:
        return checkpoints.latest(self._folder.checkpoints, self._note)

    def _note(self, text: str) -> None:
        logger.warning("%s: %s", self._folder.name, text)
        self._record.notes += [] if text in self._record.notes else [text]

    def begin(self, member: Member, layout: Layout) -> None:
        if member.progress.step and self._record.layout not in (None, layout):
            self._note(f"went on with another layout ({layout}), so it differs by rounding from a run on one")
        if not member.progress.step and member.batch_size < member.recipe.batch_size:
            self._note(f"batch_size is cut to {member.batch_size}, the size of the training split")
        self._record.layout, self._record.saved_steps = layout, member.progress.step
        self._curves = _Curves(self._folder.metrics)
        self.report(member)

    def report(self, member: Member, state: State = "running") -> None:
        assert self._curves
        self._lease.confirm()
        progress, record = member.progress, self._record
        self._curves.extend_to(progress.history)
        record.state, record.error = state, None
        record.epoch, record.seconds = progress.step / member.steps_per_epoch, progress.seconds
        record.best_score = progress.best_score
        record.best_epoch = None if progress.best_score is None else progress.best_epoch
        record.notes = [note for note in record.notes if note != _NO_GAIN]
        if state == "done" and record.best_epoch == 0:
            self._note(_NO_GAIN)
        record.stopped_early, record.shortcuts = member.stopped_early, member.active_shortcuts
        self._folder.write(record)
        if state == "done" or time.monotonic() - self._logged_at >= _LOG_SECONDS:
            self._logged_at = time.monotonic()
            logger.info(
                "%s is %s at epoch %.1f, best score %s",
                self._folder.name,
                state,
                record.epoch,
                cell_text(record.best_score),
            )

    def save(self, member: Member, state: State = "running") -> None:
        """The record comes last, so that it never claims more than the files hold."""
        self._lease.confirm()
        progress = member.progress
        checkpoints.add(self._folder.checkpoints, progress.step, *member.checkpoint())
        if progress.best_score is not None and progress.best_epoch != self._saved_best_epoch:
            checkpoints.write(self._folder.weights, member.best_weights, {"epoch": progress.best_epoch})
            self._saved_best_epoch = progress.best_epoch
        self._record.saved_steps = progress.step
        self.report(member, state)
        self.saved_at = time.monotonic()

    def fail(self, cause: str) -> None:
        self._lease.confirm()
        self._record.state, self._record.error = "failed", cause
        self._folder.write(self._record)

    def close(self) -> None:
        if self._curves:
            self._curves.close()


class _Curves:
    """metrics.jsonl and TensorBoard's events, begun afresh from the checkpoint so that no epoch repeats."""

    def __init__(self, metrics: Path) -> None:
        self._metrics, self._written = metrics, 0
        write_atomic(metrics, "")
        for old in metrics.parent.glob("events.out.tfevents.*"):
            old.unlink()
        self._events = RecordWriter(str(metrics.with_name(f"events.out.tfevents.{time.time_ns()}")))
        self._events.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())

    def extend_to(self, history: Sequence[dict[str, float]]) -> None:
        with self._metrics.open("a") as file:
            for entry in history[self._written :]:
                file.write(json.dumps(entry) + "\n")
                values = [{"tag": tag, "simple_value": entry[tag]} for tag in ("loss", "score", "lr")]
                event = Event(wall_time=time.time(), step=entry["step"], summary={"value": values})
                self._events.write(event.SerializeToString())
        self._events.flush()
        self._written = len(history)

    def close(self) -> None:
        self._events.close()
