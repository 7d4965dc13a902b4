"""What a second worker gains, and what it costs in communication. Each worker has one core, or one GPU.

A worker of two computes half of the batch. So its cost of communication is its step, less a lone worker's
step on half of the batch. Times are for a step, with its share of validation.
"""

import torch

import hpcml
from benchmarks import common
from hpcml.engine.assembly import Assembly
from hpcml.runs.folder import Run
from hpcml.stores.store import Store

CASES = {
    common.SE_CNN: ("reionization", {}, 3),
    "forest/resnet": ("forest", {"sightlines": 4096}, 3),
    "forest/paper": ("forest", {"sightlines": 4096}, 2),
}
"""The store's kind and keys, and the epochs."""


def step_ms(recipe: str, keys: dict[str, object], workers: int = 1, seeds: int = 1) -> float:
    devices = workers * seeds
    on = hpcml.Profile(cpus_per_node=devices, gpus_per_node=devices * (common.DEVICE == "cuda"))
    with common.scratch() as folder:
        run = Run(hpcml.train(recipe, keys, run=folder, workers=workers, seeds=seeds, on=on))
        record = run.members()[0].record()
    return 1e3 * record.seconds / record.saved_steps


def main() -> None:
    if torch.cuda.device_count() == 1:
        print("DDP needs two GPUs. Set CUDA_VISIBLE_DEVICES= to measure it on CPUs.")
        return
    print("ms a step               parameters  1 worker  half batch  2 workers  2 members")
    for recipe, (kind, size, epochs) in CASES.items():
        store = common.store(kind, **size)
        keys = {"data": store, "epochs": epochs}
        assembly = Assembly.load(recipe, keys)
        model = assembly.model(assembly.task(Store(store).schema))
        parameters = sum(parameter.numel() for parameter in model.parameters())
        one, half = (
            step_ms(recipe, keys),
            step_ms(recipe, keys | {"batch_size": assembly.recipe.batch_size // 2}),
        )
        two, beside = step_ms(recipe, keys, workers=2), step_ms(recipe, keys, seeds=2)
        print(f"{recipe:22}{parameters:12,}{one:10.1f}{half:12.1f}{two:11.1f}{beside:11.1f}")


if __name__ == "__main__":
    main()
