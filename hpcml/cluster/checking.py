"""A short job that tries all that training relies on, on every node of a profile."""

import socket
from typing import Any

from hpcml.cluster.lanes import WorkerError, call_on_ray
from hpcml.cluster.plan import Plan, Resources
from hpcml.cluster.work import Work
from hpcml.errors import RunError
from hpcml.files import write_json
from hpcml.runs.jobs import Part
from hpcml.runs.provenance import provenance


def _probe(part: Part, plan: Plan) -> None:
    import torch

    from hpcml.engine.team import Team

    team = Team.here(bool(plan.gpus), distributed=plan.workers > 1)
    total = team.total(torch.tensor(team.rank + 1.0, device=team.device)).item()
    gpu: Any = torch.cuda.get_device_properties(team.device) if plan.gpus else None
    findings = {
        "rank": team.rank,
        "host": socket.gethostname(),
        "gpu": gpu and f"{gpu.name} {gpu.uuid}",
        "all_reduce": total == team.size * (team.size + 1) / 2,
        "versions": provenance()["versions"],
    }
    write_json(part.path / "workers" / f"{team.rank}.json", findings)


class Checking(Work):
    def needs_ray(self, resources: Resources) -> bool:
        return True

    def run(self, resources: Resources, on_ray: bool) -> None:
        each_node = min(resources.gpus or 2, resources.cpus)
        job = self.job.model_copy(update={"workers": resources.nodes * each_node})
        plan = Plan.make(job, resources, pieces=1)
        write_json(self.part.path / "expected.json", {"workers": plan.workers, "nodes": resources.nodes})
        try:
            call_on_ray(plan, _probe, self.part, plan)
        except WorkerError as error:
            raise RunError(
                f"a worker failed: {error}. If GPUs are missing, load CUDA under `setup` in the profile; "
                "if the workers cannot reach each other, set `interface`"
            ) from None

    def is_finished(self) -> bool:
        return self.saved_progress() > 0

    def saved_progress(self) -> int:
        return len(list(self.part.path.glob("workers/*.json")))
