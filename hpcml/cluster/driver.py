"""The process that starts or joins Ray, and does a part's work. Run by the supervisor as a Child."""

import logging
import os
import threading
import time
from pathlib import Path
from typing import Any

import psutil

from hpcml.cluster import ray_settings
from hpcml.cluster.child import Parent
from hpcml.cluster.nodes import Invitation
from hpcml.cluster.plan import Resources
from hpcml.cluster.process import start_log
from hpcml.cluster.work import Work
from hpcml.errors import InputError, RunError, one_line

_JOIN_SECONDS = 300
_LAST_WORDS = 4000
"""Characters to keep of a dead daemon's error log, which is about to be removed."""

logger = logging.getLogger("hpcml.cluster.driver")


def _start_ray(parent: Parent, resources: Resources) -> None:
    import ray

    context: Any = ray.init(
        address="local",
        num_cpus=resources.cpus,  # Left to itself, Ray would take the whole node.
        num_gpus=resources.gpus,
        object_store_memory=ray_settings.OBJECT_STORE_BYTES,
        include_dashboard=False,
        log_to_driver=False,
        logging_level=logging.WARNING,
        _memory=ray_settings.memory_bytes(),
        _node_ip_address=os.environ[ray_settings.NODE_ADDRESS],
        _temp_dir=os.environ[ray_settings.PRIVATE_FOLDER],
    )
    threading.Thread(target=_leave_with_the_head, args=[parent], daemon=True).start()
    _await_a_worker()
    if resources.nodes == 1:
        return
    Invitation(address=context.address_info["gcs_address"], token=os.environ[ray_settings.TOKEN]).send(
        parent.part
    )
    deadline = time.monotonic() + _JOIN_SECONDS
    while (joined := sum(node["Alive"] for node in ray.nodes())) < resources.nodes:
        if time.monotonic() > deadline:
            raise RunError(
                f"only {joined} of {resources.nodes} nodes joined Ray in {_JOIN_SECONDS} s: "
                "see `hpcml logs`, and set `interface` in the profile if they cannot reach each other"
            )
        time.sleep(0.1)


def _await_a_worker() -> None:
    """Ray starts workers that die at once again and again, and the job would wait out its allocation."""
    import ray

    if not ray.wait([ray.remote(lambda: None).remote()], timeout=_JOIN_SECONDS)[0]:
        _log_ray_errors()
        raise RunError(f"Ray could not start a worker process in {_JOIN_SECONDS} s: see `hpcml logs`")


def _log_ray_errors() -> None:
    for errors in Path(os.environ[ray_settings.PRIVATE_FOLDER]).glob("session_latest/logs/[rg]*.err"):
        if text := errors.read_text(errors="replace")[-_LAST_WORDS:].strip():
            logger.error("%s: %s", errors.name, text)


def _leave_with_the_head(parent: Parent) -> None:
    """Ray would wait a minute for a dead head to come back; the supervisor starts a new one at once."""
    daemons = [child for child in psutil.Process().children() if child.name() in ("gcs_server", "raylet")]
    while all(daemon.is_running() and daemon.status() != psutil.STATUS_ZOMBIE for daemon in daemons):
        time.sleep(0.5)
    _log_ray_errors()
    parent.leave(None)


def _join_ray(address: str) -> Resources:
    import ray

    try:
        ray.init(
            address=address,
            log_to_driver=False,
            logging_level=logging.WARNING,
            runtime_env={"env_vars": ray_settings.FOR_ANY_CLUSTER},
        )
    except ConnectionError as error:
        raise InputError(f"cannot join the Ray cluster at {address}: {one_line(error)}") from None
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    nodes = [node for node in nodes if node.get("GPU")] or nodes
    if not nodes:
        raise InputError(f"the Ray cluster at {address} has no node with a CPU to give")
    return Resources(len(nodes), *(int(min(node.get(name, 0) for node in nodes)) for name in ("CPU", "GPU")))


def main() -> None:
    parent = Parent()
    start_log(parent.part)
    profile, on_ray = parent.part.job.record.profile, parent.orders["on_ray"]
    try:
        if profile.launcher == "ray":
            resources = _join_ray(profile.address)
        else:
            resources = Resources(**parent.orders["resources"])
            if on_ray:
                _start_ray(parent, resources)
        Work.of(parent.part).run(resources, on_ray)
    except (InputError, RunError) as error:
        parent.leave({"error": str(error), "input_error": isinstance(error, InputError)})
    except Exception as error:
        logger.exception("the driver failed")
        parent.leave({"crash": one_line(error)})
    parent.leave({})


if __name__ == "__main__":
    main()
