import io
import math
import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

from hpcml.engine.draws import Draws
from hpcml.errors import InputError
from hpcml.forest import variation
from hpcml.forest.forward import optical_depth
from hpcml.forest.options import TemperatureOptions
from hpcml.forest.paper_network import PaperNetwork
from hpcml.forest.patches import Patches
from hpcml.forest.resnet import ResNet
from hpcml.forest.spectra import Temperatures
from hpcml.forest.task import TemperatureTask


@pytest.fixture
def make_task(schema):
    return lambda **keys: TemperatureTask(TemperatureOptions.parse(keys), schema)


def resnet(pixels):
    return ResNet()


def batch_of(task, mocks, rows, epoch=0):
    rows = torch.as_tensor(rows)
    examples = task.examples({name: mocks[name][rows] for name in task.arrays}, Draws.of(rows, "rows"))
    return task.batch(examples, Draws.of(rows, epoch))


@settings(deadline=None, derandomize=True, max_examples=30)
@given(width=st.integers(1, 40), gap=st.integers(1, 20), slack=st.integers(0, 50))
def test_two_whole_patches_are_kept_apart(width, gap, slack):
    pixels = 2 * (width + gap) + slack
    for mask in Patches.draw(Draws.of(torch.arange(20)), pixels, width, gap).mask(pixels).numpy():
        first, second = np.flatnonzero(mask & ~np.roll(mask, 1))
        assert mask.sum() == 2 * width
        assert min(second - first, pixels - (second - first)) >= width + gap


def test_every_pixel_is_as_likely_to_be_heated():
    share = Patches.draw(Draws.of(torch.arange(20_000)), 64, 8, 4).mask(64).float().mean(0)
    torch.testing.assert_close(share, torch.full((64,), 0.25), rtol=0, atol=0.015)


def test_flux_and_target_come_from_the_same_heated_gas(make_task, mocks):
    task = make_task(patch_temperature_k=50_000, patch_width_mpc_h=25, snr="inf")
    batch = batch_of(task, mocks, range(4))
    heated = Patches.draw(Draws.of(torch.arange(4), "rows"), 4096, width=256, gap=192).mask(4096)
    temperature = torch.where(heated, 50_000, mocks["temperature"][:4])
    tau = optical_depth(mocks["tau_real"][:4], mocks["velocity"][:4], temperature, task.pixel_kms)
    torch.testing.assert_close(batch["x"], (-tau).exp())
    np.testing.assert_allclose(batch["y"], gaussian_filter1d(temperature, 48, mode="wrap"), rtol=1e-3)


def test_noise_is_one_over_the_signal_to_noise(make_task, mocks):
    noisy, clean = (batch_of(make_task(snr=snr), mocks, range(8))["x"] for snr in (20, math.inf))
    assert float((noisy - clean).std()) == pytest.approx(0.05, rel=0.02)


@pytest.mark.parametrize("patches", ["fixed", "fresh"])
def test_only_fresh_patches_move_between_epochs(make_task, mocks, patches):
    first, second = (batch_of(make_task(patches=patches), mocks, range(4), epoch) for epoch in (0, 1))
    assert torch.equal(first["y"], second["y"]) == (patches == "fixed")
    assert not torch.equal(first["x"], second["x"])


@pytest.mark.parametrize("patches", ["fixed", "fresh"])
def test_a_batch_leaves_its_examples_as_they_were(make_task, mocks, patches):
    task, draws = make_task(patches=patches), Draws.of(torch.arange(4))
    examples = task.examples({name: mocks[name][:4].clone() for name in task.arrays}, draws)
    before = {name: tensor.clone() for name, tensor in examples.items()}
    task.batch(examples, draws)
    torch.testing.assert_close(examples, before, rtol=0, atol=0)


def test_a_sightline_does_not_depend_on_its_batch(make_task, mocks):
    task = make_task(patches="fresh")
    alone, together = batch_of(task, mocks, [5]), batch_of(task, mocks, [9, 5, 2])
    torch.testing.assert_close(alone, {name: tensor[1:2] for name, tensor in together.items()})


@pytest.mark.parametrize("network", [PaperNetwork, resnet])
def test_a_step_never_reads_a_value_back_from_the_device(make_task, mocks, network):
    task = make_task(patches="fresh", relation="random", roll=True)
    examples = {name: mocks[name][:2].to("meta") for name in task.arrays}
    batch = task.batch(examples, Draws.of(torch.arange(2, device="meta")))
    with torch.device("meta"):
        model = task.build_model(network)
    assert task.loss(model, batch).shape == (2,)


def test_the_papers_subset_caps_each_split(make_task):
    rows = np.arange(100, 40_000)
    sizes = [len(make_task().rows(split, rows)) for split in ("train", "validation", "test")]
    assert sizes == [20_000, 5_000, 5_000]
    assert len(make_task(subset="all").rows("train", rows)) == len(rows)


@pytest.mark.parametrize(("loss", "expected"), [("l1", 2), ("mse", 4), ("rmsle", math.log(7001 / 9001) ** 2)])
def test_losses_are_scaled_and_the_error_is_in_kelvin(make_task, loss, expected):
    task, batch = make_task(loss=loss), {"x": torch.zeros(3, 8), "y": torch.full((3, 8), 9000.0)}
    model = task.build_model(torch.nn.Identity)
    model.outputs.mean.fill_(7000)
    model.outputs.std.fill_(1000)
    assert task.loss(model, batch).tolist() == pytest.approx([expected] * 3, rel=1e-4)
    assert task.error(model, batch).tolist() == [2000] * 3


def test_the_literal_loss_sums_kelvin_over_pixels(make_task):
    task, batch = make_task(standardise=False), {"x": torch.ones(3, 8), "y": torch.full((3, 8), 9001.0)}
    model = task.build_model(torch.nn.Identity)
    task.calibrate(model, batch)
    assert task.loss(model, batch).tolist() == [8 * 9000] * 3


@pytest.mark.parametrize("network", [PaperNetwork, resnet])
def test_under_autocast_kelvin_stay_float32_and_every_weight_learns(make_task, network):
    torch.manual_seed(0)
    model, flux = make_task().build_model(lambda pixels: network(1024)), torch.rand(4, 1024)
    model.outputs.std.fill_(1e4)
    with torch.autocast("cpu", torch.bfloat16):
        temperature = model(flux)
    assert (temperature.shape, temperature.dtype) == (flux.shape, torch.float32)
    temperature.square().mean().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.parameters())


def test_rolling_moves_flux_and_truth_together_and_mirrors_some(make_task):
    pixel = torch.arange(4096.0).expand(32, -1)
    batch = make_task(roll=True, snr="inf").batch({"x": pixel, "y": -pixel}, Draws.of(torch.arange(32)))
    assert torch.equal(batch["x"], -batch["y"])
    assert {tuple(steps.unique().tolist()) for steps in batch["x"].diff() % 4096} == {(1,), (4095,)}
    assert len(batch["x"][:, 0].unique()) > 28


def test_a_random_relation_has_the_papers_slope_for_its_temperature(mocks):
    density = mocks["density"][:32]
    temperature = variation.random_relation(density, Draws.of(torch.arange(32)))
    slope, intercept = np.array(
        [np.polyfit(*pair, 1) for pair in zip(density.log(), temperature.log(), strict=True)]
    ).T
    assert 2_900 < np.exp(intercept).min() < 6_000
    assert 22_000 < np.exp(intercept).max() < 25_500
    np.testing.assert_allclose(slope, 1 - np.tanh(np.exp(intercept) / 1e4), atol=0.01)


def test_every_recipe_is_scored_on_the_same_patches_and_noise(make_task, mocks):
    trained = batch_of(make_task(), mocks, range(4))
    scored = batch_of(make_task(patches="fresh", roll=True).for_evaluation(), mocks, range(4))
    assert torch.equal(scored["x"], trained["x"]) and torch.equal(scored["y"], trained["y"])
    assert torch.equal(scored["unheated"], batch_of(make_task(patch_width_mpc_h=0), mocks, range(4))["x"])


def test_a_perfect_prediction_finds_every_patch_but_does_not_score_one(make_task, mocks):
    task = make_task(patch_width_mpc_h=25).for_evaluation()
    batch, unheated = (
        batch_of(task, mocks, range(16)),
        batch_of(make_task(patch_width_mpc_h=0), mocks, range(16)),
    )
    found = task.metrics(torch.stack([batch["y"], unheated["y"]], dim=1), batch)
    assert (found["mae"], found["patch_error"], found["completeness"]) == (0, 0, 1)
    assert found["energy_ratio"] == found["true_energy_ratio"] > 1.1


def test_unheated_gas_has_no_patch_measures(make_task, mocks):
    task = make_task(patch_width_mpc_h=0).for_evaluation()
    batch = batch_of(task, mocks, range(2))
    assert "completeness" not in task.metrics(task.predict(torch.nn.Identity(), batch), batch)


def test_started_on_narrow_lines_the_papers_network_soon_beats_a_constant(make_task, mocks):
    task = make_task(patch_temperature_k=50_000, snr="inf")
    # Short pieces make the network small, and the examples many.
    pieces = {name: values.view(-1, 256) for name, values in batch_of(task, mocks, range(256)).items()}
    *training, unseen = (
        {name: values[rows] for name, values in pieces.items()} for rows in torch.arange(4096).view(64, -1).T
    )
    model = task.build_model(lambda pixels: PaperNetwork(256, filter_rate=100))
    task.calibrate(model, pieces)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for batch in training:
        optimizer.zero_grad()
        task.loss(model, batch).mean().backward()
        optimizer.step()
    assert task.error(model, unseen).mean() < 0.6 * (unseen["y"] - unseen["y"].median()).abs().mean()


def test_the_small_network_soon_beats_a_constant_on_unseen_gas(make_task, simulation, mocks):
    task, splits = make_task(patches="fresh", patch_temperature_k=50_000), simulation.splits()
    torch.manual_seed(0)
    model = task.build_model(resnet).to(memory_format=torch.channels_last)
    task.calibrate(model, batch_of(task, mocks, splits["train"][:32]))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    for rows in torch.as_tensor(splits["train"]).split(4):
        optimizer.zero_grad()
        task.loss(model, batch_of(task, mocks, rows)).mean().backward()
        optimizer.step()

    scoring = task.for_evaluation()
    batch = batch_of(scoring, mocks, splits["validation"])
    with torch.no_grad():
        metrics = scoring.metrics(scoring.predict(model.eval(), batch), batch)
    assert metrics["mae"] < 0.6 * metrics["constant_mae"]


def test_figures_draw_with_every_axis_labelled(make_task, mocks):
    task = make_task().for_evaluation()
    batch = batch_of(task, mocks, range(2))
    for figure in task.figures(torch.stack([batch["y"].flip(0)] * 2, dim=1), batch).values():
        figure.savefig(io.BytesIO(), dpi=20)
        assert all(axes.get_ylabel() for axes in figure.axes)


def test_the_table_has_a_line_for_each_pixel(make_task):
    mean = np.arange(2 * 4096.0).reshape(2, 4096)
    members = np.stack([mean - 1, mean, mean + 1])
    table = Temperatures.of(members, position_mpc_h=make_task().position_mpc_h).table()
    expected = {"observation": 1, "position_mpc_h": 399.9512, "temperature_k": 8191, "spread_k": 1}
    assert {name: column[-1] for name, column in table.items()} == pytest.approx(expected)


def test_patches_too_wide_to_keep_apart_are_refused(make_task):
    make_task(patch_width_mpc_h=181.25)
    with pytest.raises(InputError, match=r"task.patch_width_mpc_h=182: .* 181.25"):
        make_task(patch_width_mpc_h=182)


def test_weights_are_refused_for_pixels_of_another_size_or_number(make_task, schema):
    def model(pixels, pixel_kms):
        other = schema.model_copy(update={"attributes": schema.attributes | {"pixel_kms": pixel_kms}})
        return TemperatureTask(TemperatureOptions(), other).build_model(lambda **_: PaperNetwork(pixels))

    weights = model(64, 10.45).state_dict()
    model(64, 9.29).load_state_dict(weights)
    with pytest.raises(InputError, match=r"pixels of 10.4 km/s, and these are 3.16"):
        model(64, 3.16).load_state_dict(weights)
    with pytest.raises(InputError, match="sightlines of 64 pixels, and these have 50"):
        model(50, 10.45).load_state_dict(weights)


def test_short_sightlines_take_the_keys_that_their_refusal_suggests(schema):
    short = schema.model_copy(update={"attributes": schema.attributes | {"box_mpc_h": 10}})
    with pytest.raises(InputError, match="Try") as refusal:
        TemperatureTask(TemperatureOptions(), short)
    keys = re.findall(r"task\.(\w+)=([\d.]+)", str(refusal.value).partition("Try")[2])
    assert TemperatureTask(
        TemperatureOptions.parse({key: float(value) for key, value in keys}), short
    ).patch_pixels


def test_a_store_of_another_kind_is_refused(schema):
    with pytest.raises(InputError, match=r"needs tau_real.*this reionization store"):
        TemperatureTask(
            TemperatureOptions(), schema.model_copy(update={"kind": "reionization", "arrays": {}})
        )
