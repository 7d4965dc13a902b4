import os
import subprocess
import sys
import time

import pytest

from hpcml import lease
from hpcml.errors import JobError
from hpcml.lease import Lease

COUNT_UNDER_LEASE = """
from pathlib import Path
from hpcml.lease import Lease
for _ in range(15):
    with Lease(Path("member")):
        count = Path("count").read_text()
        __import__("time").sleep(0.002)
        Path("count").write_text(count + "x")
"""


def test_contending_processes_never_overlap(tmp_path):
    (tmp_path / "count").touch()
    contenders = [subprocess.Popen([sys.executable, "-c", COUNT_UNDER_LEASE]) for _ in range(4)]
    assert [process.wait() for process in contenders] == [0] * 4
    assert len((tmp_path / "count").read_text()) == 60


def test_a_dead_owner_on_this_machine_does_not_block(tmp_path):
    code = "from pathlib import Path; from hpcml.lease import Lease; assert Lease(Path('.')).try_acquire()"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert list(tmp_path.glob("*.lease"))
    assert Lease(tmp_path).try_acquire()


def test_an_owner_on_another_machine_blocks_until_its_heartbeat_stops(tmp_path):
    claim = tmp_path / "elsewhere-1-abcd.lease"
    claim.touch()
    assert not Lease(tmp_path).try_acquire()
    os.utime(claim, (0, time.time() - lease.EXPIRY_SECONDS - 1))
    assert Lease(tmp_path).try_acquire()


def test_the_heartbeat_keeps_a_lease(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT_SECONDS", 0.02)
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0.5)
    with Lease(tmp_path):
        time.sleep(0.8)
        assert not Lease(tmp_path).try_acquire()


def test_an_owner_that_was_replaced_while_frozen_may_not_write(tmp_path):
    with Lease(tmp_path) as frozen:
        os.utime(next(tmp_path.glob("*.lease")), (0, 0))
        assert Lease(tmp_path).try_acquire()
        with pytest.raises(JobError, match="taken over"):
            frozen.confirm()
