"""Dividing hardware among independent pieces of work."""

import math
from dataclasses import dataclass, replace

from hpcml.errors import InputError
from hpcml.runs.jobs import JobRecord
from hpcml.runs.profile import Profile


@dataclass(frozen=True)
class Resources:
    """Equal nodes."""

    nodes: int
    cpus: int
    gpus: int

    @classmethod
    def requested(cls, profile: Profile) -> "Resources":
        """What a job on this machine or on Slurm will have."""
        if profile.launcher == "slurm":
            gpus = profile.gpus_per_node or 0
            return cls(profile.nodes, profile.cpus_per_node or max(1, gpus), gpus)
        from hpcml.engine.hardware import usable_cpus, usable_gpus

        gpus = usable_gpus() if profile.gpus_per_node is None else profile.gpus_per_node
        if gpus > usable_gpus():
            raise InputError(f"the profile asks for {gpus} GPUs, but torch sees {usable_gpus()} here")
        return cls(1, profile.cpus_per_node or usable_cpus(), gpus)

    def __str__(self) -> str:
        each = f"{self.cpus} CPU(s)" + (f" and {self.gpus} GPU(s)" if self.gpus else "")
        return f"{self.nodes} nodes of {each}" if self.nodes > 1 else each


@dataclass(frozen=True)
class Plan:
    """Lanes run side by side. Each has `workers` processes, which hold `at_once` members at a time."""

    lanes: int
    workers: int
    threads: int
    gpus: float
    """For each process."""
    at_once: int

    @classmethod
    def make(cls, job: JobRecord, resources: Resources, pieces: int, apart: bool = False) -> "Plan":
        """`pieces` counts the finished ones too, so that a resumed run gets the same number of threads.

        A run's members share a GPU as a pack. Pieces that are `apart`, such as trials, share it as processes.
        """
        if not job.members_per_gpu:
            resources = replace(resources, gpus=0)
        sharing = job.members_per_gpu if job.workers == 1 and resources.gpus else 1
        devices = min(resources.gpus or resources.cpus, resources.cpus)
        if job.workers > resources.nodes * devices:
            raise InputError(
                f"{job.workers} workers need a CPU{' and a GPU' if resources.gpus else ''} each, "
                f"but there are {resources}: lower --workers, or ask for more in the profile"
            )
        processes_per_device = min(sharing, resources.cpus // devices) if apart else 1
        lanes = min(pieces, resources.nodes * devices * processes_per_device // job.workers)
        processes_per_node = math.ceil(lanes * job.workers / resources.nodes)
        threads = min(resources.cpus // processes_per_node, job.max_threads or resources.cpus)
        gpus = math.floor(1000 / math.ceil(processes_per_node / devices)) / 1000 if resources.gpus else 0
        at_once = 1 if apart else min(sharing, math.ceil(pieces / lanes))
        return cls(lanes, job.workers, threads, gpus, at_once)

    def __str__(self) -> str:
        device = f"{self.gpus:g} GPU" if self.gpus else f"{self.threads} thread(s)"
        pack = f", {self.at_once} members on each" if self.at_once > 1 else ""
        return f"{self.lanes} at a time, on {self.workers} worker(s) with {device} each{pack}"
