"""Seeing one part of a job through: signals, restarts, and the record of how it ended."""

import logging
import math
import os
import shutil
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hpcml.cluster import process, ray_settings
from hpcml.cluster.child import Child
from hpcml.cluster.plan import Resources
from hpcml.cluster.work import Stalls, Work
from hpcml.errors import InputError, RunError, one_line
from hpcml.runs.jobs import Part

logger = logging.getLogger(__name__)


def supervise(part: Part) -> bool:
    """Returns whether the work is finished, as against stopped. The caller holds the part's lease."""
    part.stop_file.unlink(missing_ok=True)
    log = process.start_log(part)
    try:
        with stop_on_signals(part):
            part.update(state="running")
            work = Work.of(part)
            _run(part, work)
            finished = work.is_finished()
        logger.info("done" if finished else "stopped")
        part.update(state="done" if finished else "interrupted")
        return finished
    except Exception as error:
        logger.error("failed: %s", one_line(error), exc_info=not isinstance(error, InputError | RunError))
        with suppress(RunError):
            part.update(state="failed", error=one_line(error))
        raise
    finally:
        shutil.rmtree(part.path / "ray", ignore_errors=True)
        process.logger.removeHandler(log)
        with suppress(OSError):
            log.close()


def _run(part: Part, work: Work) -> None:
    profile = part.job.record.profile
    if profile.launcher == "ray":
        _run_in_child(part, work, {"on_ray": True})
        return
    resources = Resources.requested(profile)
    on_ray = work.needs_ray(resources) or resources.nodes > 1
    logger.info("starting on %s%s", resources, ", with Ray" if on_ray else "")
    if on_ray or profile.launcher == "slurm":
        _run_in_child(part, work, {"on_ray": on_ray, "resources": asdict(resources)})
    else:
        work.run(resources, on_ray=False)


def _run_in_child(part: Part, work: Work, orders: dict[str, Any]) -> None:
    profile = part.job.record.profile

    def environment(folder: Path) -> dict[str, str]:
        if orders["on_ray"] and profile.launcher != "ray":
            return ray_settings.private_environment(folder, profile)
        return dict(os.environ) | ray_settings.FOR_ANY_CLUSTER

    patience = 0.75 * profile.warning_seconds  # A save that hangs must not cost the chance to requeue.
    stalls = Stalls(work.saved_progress())
    while not part.should_stop():
        with Child("hpcml.cluster.driver", part, orders, environment) as driver:
            deadline = math.inf
            while not driver.wait(0.5) and time.monotonic() < deadline:
                if part.should_stop():
                    deadline = min(deadline, time.monotonic() + patience)
            answer = driver.answer()
        if answer is not None and "error" in answer:
            raise (InputError if answer["input_error"] else RunError)(answer["error"])
        if answer == {} or part.should_stop():
            return
        cause = (
            answer["crash"]
            if answer
            else "the driver or the Ray head died, perhaps killed for lack of memory"
        )
        if not stalls.should_retry(work.saved_progress()):
            raise RunError(cause)
        logger.warning("%s; restarting from the last checkpoints", cause)
        part.count_restart()


@contextmanager
def stop_on_signals(part: Part) -> Iterator[None]:
    """A signal only raises the stop flag. A second Ctrl-C does not wait for the save."""

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT and part.stop_file.exists():
            raise KeyboardInterrupt
        part.stop_file.touch()

    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR2]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Unless under nohup.
        numbers.append(signal.SIGHUP)
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
