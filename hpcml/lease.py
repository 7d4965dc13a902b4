"""One owner at a time for a folder, on file systems where `flock` cannot be trusted across nodes.

A contender leaves an empty file that names its process, then looks at the others. It owns the lease if
none of them is alive; if two arrive together, each sees the other and both retry. The owner touches its
file as a heartbeat. A claim is dead once its process is gone or, from another machine, its heartbeat stops.
"""

import os
import random
import secrets
import socket
import threading
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

import psutil

from hpcml.errors import JobError
from hpcml.files import full_disk_named, json_digest

HEARTBEAT_SECONDS = 2.0
EXPIRY_SECONDS = 30.0


@cache
def _machine() -> str:
    """The same for two processes only if they see the same process ids."""
    namespace = Path("/proc/self/ns/pid")
    return json_digest([socket.gethostname(), namespace.exists() and namespace.stat().st_ino])[:12]


def _is_alive(claim: Path, now: float) -> bool:
    try:
        machine, pid, _ = claim.stem.split("-")
        if machine == _machine() and psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE:
            return False
        with claim.open():  # Opening makes NFS drop its cached attributes.
            return now - claim.stat().st_mtime < EXPIRY_SECONDS
    except (FileNotFoundError, psutil.NoSuchProcess):
        return False


class Lease:
    """As a context manager, it waits long enough for a dead owner's claim to expire."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._claim = folder / f"{_machine()}-{psutil.Process().pid}-{secrets.token_hex(4)}.lease"
        self._released = threading.Event()

    def is_held(self) -> bool:
        """By any live process."""
        return any(_is_alive(claim, time.time()) for claim in self.folder.glob("*.lease"))

    def try_acquire(self) -> bool:
        with full_disk_named(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            self._claim.touch()
        now = self._claim.stat().st_mtime  # The file server's clock, which also stamps the heartbeats.
        for other in set(self.folder.glob("*.lease")) - {self._claim}:
            if _is_alive(other, now):
                self._claim.unlink(missing_ok=True)
                return False
            other.unlink(missing_ok=True)
        threading.Thread(target=self._beat, daemon=True).start()
        return True

    def confirm(self) -> None:
        """Call before each write: an owner that was frozen past the expiry may have been replaced."""
        try:
            self._touch()
        except FileNotFoundError:
            raise JobError(f"another process has taken over {self.folder}") from None

    def release(self) -> None:
        self._released.set()
        self._claim.unlink(missing_ok=True)

    def _touch(self) -> None:
        os.utime(self._claim)  # Unlike Path.touch, this never brings a revoked claim back.

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                self._touch()

    def __enter__(self) -> Self:
        deadline = time.monotonic() + 2 * EXPIRY_SECONDS
        while not self.try_acquire():
            if time.monotonic() > deadline:
                raise JobError(f"another process is writing {self.folder}")
            time.sleep(random.SystemRandom().uniform(0.02, 0.2))
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
