"""The other nodes of an allocation, which lend their hardware to the first one's Ray."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from hpcml.cluster import ray_settings
from hpcml.cluster.child import Child, Parent
from hpcml.cluster.plan import Resources
from hpcml.files import write_atomic
from hpcml.runs.jobs import Part
from hpcml.runs.records import Record


class Invitation(Record):
    """How to join the head, in a file that only the user can read. An empty one dismisses the nodes."""

    address: str = ""
    token: str = ""

    @staticmethod
    def _path(part: Part) -> Path:
        return part.path / f"head-{os.environ.get('SLURM_RESTART_COUNT', 0)}.json"

    def send(self, part: Part) -> None:
        write_atomic(self._path(part), self.model_dump_json(), mode=0o600)

    @classmethod
    def receive(cls, part: Part) -> Self | None:
        # Listing the folder, unlike asking for the file, is not answered from NFS's cache of absent names.
        path = cls._path(part)
        return cls.read(path) if path in part.path.glob("head-*.json") else None


def serve(part: Part) -> None:
    """Follow the head, through its restarts and this node's own, until it is done."""
    profile = part.job.record.profile
    while (invitation := Invitation.receive(part)) != Invitation():
        if invitation is None:
            time.sleep(0.2)
            continue

        def environment(folder: Path, token: str = invitation.token) -> dict[str, str]:
            return ray_settings.private_environment(folder, profile) | {ray_settings.TOKEN: token}

        with Child(__name__, part, {"address": invitation.address}, environment) as node:
            while not node.wait(0.5) and Invitation.receive(part) == invitation:
                pass


def main() -> None:
    parent = Parent()
    from ray._private import ray_constants, services
    from ray.scripts.scripts import start

    resources = Resources.requested(parent.part.job.record.profile)
    options = {
        "address": parent.orders["address"],
        "node-ip-address": os.environ[ray_settings.NODE_ADDRESS],
        "temp-dir": os.environ[ray_settings.PRIVATE_FOLDER],
        "num-cpus": resources.cpus,
        "num-gpus": resources.gpus,
        "memory": ray_settings.memory_bytes(),
        "object-store-memory": ray_settings.OBJECT_STORE_BYTES,
        # Any free ports: the fixed defaults would clash with another job's on this node.
        **dict.fromkeys(("min-worker-port", "max-worker-port", "dashboard-agent-listen-port"), 0),
    }
    # `ray start` refuses to join a head unless it may look for the route to a public resolver.
    # In this process alone it may, and the answer is already there.
    ray_constants.ENABLE_RAY_CLUSTER = True
    vars(services)["node_ip_address_from_perspective"] = lambda *_: options["node-ip-address"]
    with suppress(SystemExit):
        start(["--block", *(f"--{name}={value}" for name, value in options.items())])
    parent.leave(None)


if __name__ == "__main__":
    main()
