"""The environment that keeps a job's own Ray private, and off the network beyond the job's nodes."""

import ipaddress
import os
import secrets
import site
import socket
from pathlib import Path

import psutil

from hpcml.cluster.process import USER_HOME
from hpcml.errors import InputError
from hpcml.runs.profile import Profile

PRIVATE_FOLDER = "HPCML_RAY_FOLDER"
NODE_ADDRESS = "HPCML_NODE_ADDRESS"
TOKEN = "RAY_AUTH_TOKEN"
OBJECT_STORE_BYTES = 100 * 2**20
"""Data is read from Zarr by each worker, so next to nothing passes through Ray."""

FOR_ANY_CLUSTER = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "300",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    # The run folder is the record of a sweep, so Tune keeps none of its own.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}


def private_environment(folder: Path, profile: Profile) -> dict[str, str]:
    """For a process that starts Ray daemons. `folder` is node-local, and only the user can enter it."""
    # Without this file in HOME, a Ray head asks cloud metadata addresses where it runs.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    interface, address = _node_address(profile)
    # The user's own Ray variables may point at another cluster, or switch authentication off.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    environment |= FOR_ANY_CLUSTER | {
        "HOME": str(folder),
        USER_HOME: str(Path.home()),
        "PYTHONUSERBASE": site.getuserbase(),  # Or a private HOME would hide `pip install --user`.
        PRIVATE_FOLDER: str(folder),
        NODE_ADDRESS: address,
        # This stops Ray from looking up its address by the route to a public resolver. We tell it which.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_AUTH_MODE": "token",
        TOKEN: secrets.token_hex(32),
        # It watches the whole node, and would kill our workers for another job's use of memory.
        "RAY_memory_monitor_refresh_ms": "0",
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
        "RAY_worker_niceness": "0",  # By default they yield to everything else on the machine.
        "GLOO_SOCKET_IFNAME": interface,
    }
    if profile.nodes == 1 or profile.interface:
        environment.setdefault("NCCL_SOCKET_IFNAME", interface)
    return environment


def _node_address(profile: Profile) -> tuple[str, str]:
    """The interface and the address by which the job's processes reach this node."""
    addresses = [
        (interface, entry.address)
        for interface, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET
    ]
    if profile.nodes == 1:
        return next(pair for pair in addresses if pair[1] == "127.0.0.1")
    host = socket.gethostname()
    for interface, address in addresses:
        chosen = (
            interface == profile.interface if profile.interface else address == socket.gethostbyname(host)
        )
        if chosen and not ipaddress.ip_address(address).is_loopback:
            return interface, address
    names = ", ".join(sorted({interface for interface, _ in addresses}))
    raise InputError(
        f"cannot tell how other nodes reach {host}: set `interface` in the profile to one of {names}"
    )


def memory_bytes() -> int:
    """Of the allocation, if there is one."""
    return int(os.environ.get("SLURM_MEM_PER_NODE", 0)) * 2**20 or psutil.virtual_memory().total
