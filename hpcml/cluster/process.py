"""Setting up a process that does a job's work. It imports little, so that it can come first."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from typing import TextIO

from hpcml.runs.jobs import Part

USER_HOME = "HPCML_USER_HOME"
"""Ray's daemons run with a private HOME; this variable carries the real one to the user's code."""

logger = logging.getLogger("hpcml")


def log_file(part: Part) -> Path:
    """One for each host, since appends from several can be lost on a network file system."""
    return part.path / f"{socket.gethostname()}.log"


class _Log(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by whatever needed it, and not with every line of the log."""


def start_log(part: Part) -> logging.Handler:
    handler = _Log(log_file(part), encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False
    return handler


@cache
def _worker_output(part: Part) -> TextIO:
    start_log(part)
    return log_file(part).open("a", buffering=1, encoding="utf-8")


@contextmanager
def as_worker(part: Part) -> Iterator[None]:
    """Around work in a Ray worker: the user's real home, and all output into the job's log."""
    if USER_HOME in os.environ:
        os.environ["HOME"] = os.environ[USER_HOME]
    with redirect_stdout(_worker_output(part)), redirect_stderr(_worker_output(part)):
        yield
