"""A child process that takes all of its descendants with it, however it or its parent ends.

Ray lives in such a child, so that its settings, signal handlers and crashes never touch the user's process.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn, Self

import psutil

from hpcml.cluster.process import log_file
from hpcml.runs.jobs import Job, Part

_LONGEST_TEMPORARY_FOLDER = 24
"""Ray puts its sockets deep inside, and their paths must fit in 107 characters."""


class Child:
    """Runs `python -m module`, which gets its orders from `orders()` and answers through `leave()`."""

    def __init__(
        self,
        module: str,
        part: Part,
        orders: Mapping[str, Any],
        environment: Callable[[Path], Mapping[str, str]],
    ) -> None:
        short = len(tempfile.gettempdir()) <= _LONGEST_TEMPORARY_FOLDER
        self._folder = Path(tempfile.mkdtemp(prefix="hpcml-", dir=None if short else "/tmp"))
        self._answer, answer = os.pipe()
        try:
            variables = dict(environment(self._folder))
            with log_file(part).open("a") as log:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-u", "-m", module, str(part.path)],
                    env=variables,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[answer],
                    start_new_session=True,
                    text=True,
                )
        except BaseException:
            os.close(self._answer)
            shutil.rmtree(self._folder)
            raise
        finally:
            os.close(answer)
        assert self._process.stdin
        print(
            json.dumps({**orders, "answer": answer, "folder": str(self._folder)}),
            file=self._process.stdin,
            flush=True,
        )

    def wait(self, seconds: float) -> bool:
        """Whether it has ended."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self._process.returncode is not None

    def answer(self) -> dict[str, Any] | None:
        """None if it was killed or crashed."""
        os.set_blocking(self._answer, False)
        with suppress(BlockingIOError, ValueError):
            return json.loads(os.read(self._answer, 2**16))
        return None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _kill_session(self._process.pid)
        self._process.communicate()
        os.close(self._answer)
        shutil.rmtree(self._folder, ignore_errors=True)


def _kill_session(session: int) -> None:
    """Every other process of the session that the child leads. `ray stop` would end other jobs' too."""
    found = True
    while found:
        found = False
        for pid in set(psutil.pids()) - {os.getpid()}:
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == session and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                    os.kill(pid, signal.SIGKILL)
                    found = True


class Parent:
    """The child's side. Make it first thing, before any thread or process is started."""

    def __init__(self) -> None:
        if "SLURM_JOB_ID" in os.environ:
            # Slurm signals every process of a job, and Ray's would die before the workers had saved.
            # A blocked signal, unlike an ignored one, stays harmless when they install their handlers.
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2, signal.SIGTERM})
        self.orders = json.loads(sys.stdin.readline())
        os.set_inheritable(self.orders["answer"], False)
        path = Path(sys.argv[1])
        self.part = Part(Job(path.parent), int(path.name.removeprefix("part-")))
        self._leaving = threading.Lock()
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        os.read(sys.stdin.fileno(), 1)  # Returns when the parent is gone.
        self.leave(None)

    def leave(self, answer: Mapping[str, Any] | None) -> NoReturn:
        """All is saved by now, so there is no need to wait for Ray's own slow shutdown."""
        self._leaving.acquire()  # Only the first answer counts: watching threads are about to see deaths.
        with suppress(OSError):
            os.write(self.orders["answer"], json.dumps(answer).encode())
        _kill_session(os.getpid())
        shutil.rmtree(self.orders["folder"], ignore_errors=True)
        os._exit(0)
