import numpy as np
import pytest
import torch

import hpcml
from hpcml.engine import hardware
from hpcml.engine.assembly import Assembly
from hpcml.engine.data import Examples
from hpcml.runs.folder import Run
from hpcml.stores.store import Store
from tests.cluster import lone_team
from tests.engine.packs import ONE_CPU
from tests.support import results, small_store

pytestmark = pytest.mark.gpu
ONE_GPU, CPU = hpcml.Profile(gpus_per_node=1), hpcml.Profile(gpus_per_node=0)


def shortcuts(run):
    return hpcml.status(run)[0].members[0].shortcuts


def curve(run):
    return [entry["score"] for entry in Run(run).members()[0].history()]


def test_a_pack_of_cuda_graphs_matches_members_trained_alone(recipe):
    keys = {"model.batch_norm": True}
    pack = hpcml.train(recipe, keys, seeds=4, on=ONE_GPU)
    assert "cuda_graph" in shortcuts(pack)
    assert results(pack)["seed-2"] == results(hpcml.train(recipe, keys | {"seed": 2}, on=ONE_GPU))["seed-2"]


@pytest.mark.parametrize("torch_noise", [False, True])
def test_resume_is_bit_identical_with_and_without_a_graph(recipe, torch_noise):
    keys = {"schedule": "constant", "task.torch_noise": torch_noise}
    hpcml.train(recipe, keys | {"epochs": 3}, run="resumed", on=ONE_GPU)
    resumed = hpcml.train(recipe, keys, run="resumed", on=ONE_GPU)
    assert ("cuda_graph" in shortcuts(resumed)) != torch_noise
    assert results(resumed) == results(hpcml.train(recipe, keys, on=ONE_GPU))


def test_streamed_members_keep_their_graphs_and_match_the_cpu(recipe):
    keys = {"memory_gib": 2e-6, "clip_norm": 0.5, "precision": "float32"}
    gpu, cpu = (hpcml.train(recipe, keys, seeds=2, on=on, run=str(on.gpus_per_node)) for on in (ONE_GPU, CPU))
    assert "cuda_graph" in shortcuts(gpu)
    assert curve(gpu) == pytest.approx(curve(cpu), rel=1e-3)
    assert results(gpu)["seed-1"] == results(hpcml.train(recipe, keys | {"seed": 1}, on=ONE_GPU))["seed-1"]


def test_a_gpu_matches_the_cpu_to_rounding(recipe):
    gpu, cpu = (
        hpcml.train(recipe, {"precision": "float32"}, on=on, run=str(on.gpus_per_node))
        for on in (ONE_GPU, CPU)
    )
    assert curve(gpu) == pytest.approx(curve(cpu), rel=1e-3)


def test_trials_share_a_gpu(recipe, tmp_path):
    (tmp_path / "space.yaml").write_text("lr: {log_uniform: [1e-3, 0.1]}")
    (status,) = hpcml.status(hpcml.sweep(recipe, space="space.yaml", trials=6, on=ONE_GPU))
    assert status.state == "done" and {member.layout.device for member in status.members} == {"cuda"}


def test_ray_train_gives_a_worker_its_gpu_and_nccl(recipe):
    run = Run(hpcml.train(recipe, {"epochs": 1}, on=ONE_CPU))
    assert lone_team.findings(run.path, gpus=1) == {"backend": "nccl", "device": "cuda", "gradient": 3}


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="NCCL needs two GPUs")
def test_two_workers_over_nccl_match_one(recipe):
    two, one = (
        hpcml.train(recipe, {"precision": "float32"}, workers=count, run=str(count)) for count in (2, 1)
    )
    assert curve(two) == pytest.approx(curve(one), rel=1e-3)


@pytest.mark.parametrize(("name", "array"), [("reionization/se-cnn", "power"), ("forest/paper", "tau_real")])
def test_each_simulator_on_a_gpu_is_like_itself_on_the_cpu(tmp_path, name, array):
    stores = [Store(small_store(name, tmp_path / str(on.gpus_per_node), on)["data"]) for on in (ONE_GPU, CPU)]
    gpu, cpu = (store.read(array, np.arange(32)) for store in stores)
    assert np.isfinite(gpu).all()
    assert np.mean(np.isclose(gpu, cpu, rtol=0.05, atol=0)) > 0.9  # Rounding moves a few fronts and walls.


@pytest.mark.parametrize("name", hpcml.recipes())
def test_each_recipe_trains_on_a_gpu(tmp_path, name):
    keys = small_store(name, tmp_path, ONE_GPU) | {"epochs": 2, "batch_size": 16}
    run = hpcml.train(name, keys, seeds=2, on=ONE_GPU)
    assert np.isfinite(hpcml.evaluate(run).metrics["r2"])
    assert "cuda_graph" in shortcuts(run) or Run(run).recipe.task.get("estimator") == "mdn"


@pytest.mark.parametrize("name", hpcml.recipes())
def test_each_recipe_has_the_same_batches_and_losses_on_a_gpu(tmp_path, name):
    assembly = Assembly.load(name, small_store(name, tmp_path, ONE_CPU))
    store = Store(assembly.recipe.data)
    task = assembly.task(store.schema)
    model, found = assembly.model(task).eval(), []
    for device in map(hardware.device, (False, True)):
        examples = Examples.load(task, store, "train", device)
        with hardware.inference(device):
            batch = examples.fixed_batch(torch.arange(len(examples), device=device))
            if not found:
                task.calibrate(model, batch)
            found.append(batch | {"loss": task.loss(model.to(device), batch)})
    cpu, gpu = found
    for key, expected in cpu.items():
        difference = (gpu[key].cpu().double() - expected.double()).norm()
        assert difference <= 0.01 * expected.double().norm(), key
