"""What a CUDA graph needs of a step, checked without a GPU. Meta tensors have no values to read back."""

from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import hpcml
from hpcml import plugins
from hpcml.engine.assembly import Assembly
from hpcml.engine.data import count_of
from hpcml.engine.draws import Draws
from hpcml.stores.writer import describe


class NothingFromTheHost(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        tensors = filter(torch.is_tensor, tree_leaves((args, kwargs)))
        assert not any(tensor.is_cpu and tensor.dim() for tensor in tensors), f"{function} takes a CPU tensor"
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("name", hpcml.recipes())
def test_a_step_of_each_recipe_stays_on_its_device(name, monkeypatch):
    kind = "forest" if name.startswith("forest/") else "reionization"
    simulation = plugins.load("simulation", kind)
    schema = describe(kind, simulation(simulation.options_type()))
    arrays = {} if "/" in name else {"task.x": "power", "task.y": "neutral_fraction"}
    assembly = Assembly.load(name, arrays)
    if assembly.recipe.task.get("estimator") == "mdn":
        pytest.skip("sbi's mixture reads values back to check them, so it has no graph")
    task = assembly.task(schema)
    monkeypatch.setattr(type(task), "check_bounds", lambda *_: None, raising=False)
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It refuses the meta device.
    rows = {array: torch.empty(2, *schema.arrays[array].shape, device="meta") for array in task.arrays}
    examples = task.examples(rows, Draws.of(torch.arange(2, device="meta")))
    model = assembly.model(task).to("meta")

    with NothingFromTheHost():
        draws = Draws.of(torch.arange(count_of(examples), device="meta"))
        task.loss(model, task.batch(examples, draws)).sum().backward()
