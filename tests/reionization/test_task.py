import io
from pathlib import Path

import numpy as np
import pytest
import torch

from hpcml.engine.draws import Draws
from hpcml.errors import InputError
from hpcml.reionization.networks import SECNN, SqueezeExciteStage
from hpcml.reionization.noise import LEVELS


def batch_of(task, rows, epoch=0):
    examples = task.examples(rows, Draws.of(torch.arange(len(rows["power"])), "rows"))
    return task.batch(examples, Draws.of(torch.arange(len(examples["y"])), epoch))


def observe(task, rows):
    """Spectra as a user would hold them."""
    return batch_of(task, rows)["x"].unflatten(0, (-1, 3)).numpy() + task.floor[:, None]


def calibrated(task, batch):
    torch.manual_seed(0)
    model = task.build_model(SECNN)
    task.calibrate(model, batch)
    return model.eval()


def test_a_short_training_predicts_light_cones_that_it_has_not_seen(make_task, rows):
    task = make_task()
    train = batch_of(task, {name: array[:150] for name, array in rows.items()})
    test = batch_of(task, {name: array[150:] for name, array in rows.items()})
    model = calibrated(task, train).train()
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 150)
    for chosen in torch.randint(450, (150, 64)):
        optimizer.zero_grad()
        task.loss(model, {name: values[chosen] for name, values in train.items()}).mean().backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        assert task.metrics(task.predict(model.eval(), test), test)["r2"] > 0.8


def test_noise_is_fresh_each_epoch_and_leaves_the_examples_alone(make_task, rows):
    task, before = make_task("ska-100h"), rows["power"].clone()
    first, again, second = (batch_of(task, rows, epoch)["x"] for epoch in (0, 0, 1))
    assert torch.equal(first, again)
    assert (first != second).float().mean() > 0.999
    assert torch.equal(rows["power"], before)


@pytest.mark.parametrize("noise", LEVELS)
def test_a_saved_model_infers_from_users_spectra_what_it_predicted_in_training(make_task, rows, noise):
    task = make_task(noise)
    batch = batch_of(task, rows)
    model, restored = calibrated(task, batch), task.build_model(SECNN).eval()
    restored.load_state_dict(model.state_dict())
    inferred = task.infer(restored, torch.from_numpy(observe(task, rows)))
    torch.testing.assert_close(inferred, task.predict(model, batch).reshape(-1, 3))


@pytest.mark.parametrize(("bias", "limit"), [(-100, 0), (100, 1)])
def test_predictions_are_clipped_but_the_loss_still_pulls_them_back(make_task, rows, bias, limit):
    task = make_task()
    batch = batch_of(task, rows)
    model = calibrated(task, batch)
    torch.nn.init.constant_(model.network.head.bias, bias)
    assert (task.predict(model, batch) == limit).all()
    torch.testing.assert_close(task.error(model, batch), (batch["y"] - limit) ** 2)
    task.loss(model, batch).mean().backward()
    assert model.network.head.bias.grad * bias > 0


def test_autocast_does_not_round_the_prediction(make_task, rows):
    task = make_task()
    batch = batch_of(task, rows)
    model = calibrated(task, batch)
    with torch.autocast("cpu", torch.bfloat16):
        output, loss = model.network(torch.randn(8, 1, 10, 10)), task.loss(model, batch)
    assert loss.dtype == torch.float32
    assert (output != output.bfloat16()).any()


def test_gating_after_pooling_equals_the_papers_order():
    torch.manual_seed(0)
    stage, x = SqueezeExciteStage(2, 8, 2), torch.randn(4, 2, 10, 10)
    features = stage.norm(stage.convolution(x).relu())
    gated = features * stage.gate(features.mean((2, 3)))[..., None, None]
    torch.testing.assert_close(stage(x), torch.nn.functional.max_pool2d(gated, 2))


def test_metrics_are_pooled_and_by_band(make_task, rows):
    task = make_task()
    prediction = (rows["neutral_fraction"] + torch.tensor([0.0, 0.3, -0.6])).flatten()
    metrics = task.metrics(prediction, batch_of(task, rows))
    rmse = [metrics[f"rmse{band}"] for band in ("", "_151mhz", "_166mhz", "_181mhz")]
    assert rmse == pytest.approx([0.15**0.5, 0, 0.3, 0.6], abs=1e-6)


def test_figures_render_with_labelled_axes(make_task, rows):
    task = make_task("ska-100h")
    batch = batch_of(task, rows)
    scatter, spectra = task.figures(batch["y"], batch).values()
    for figure in (scatter, spectra):
        figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert "Predicted" in scatter.axes[0].get_ylabel()
    assert "parallel" in spectra.axes[0].get_ylabel()


def test_the_table_has_a_row_for_each_observation_and_band(make_task):
    mean = np.array([[0.9, 0.8, 0.7], [0.6, 0.5, 0.4]])
    table = list(zip(*make_task().table(mean, mean / 10, [Path("a.npy")]).values(), strict=True))
    assert len(table) == 6
    assert table[4] == (1, "166-180.9 MHz", 7.19, 0.5, 0.05, "a.npy")


def test_a_store_of_another_kind_is_refused(make_task):
    with pytest.raises(InputError, match="this mock store has no array 'power'"):
        make_task(arrays={})


@pytest.mark.parametrize("noise", LEVELS)
def test_every_simulated_observation_passes_the_checks(make_task, rows, noise):
    task = make_task(noise)
    task.check(observe(task, rows))


@pytest.mark.parametrize("noise", LEVELS)
def test_every_observation_with_another_noise_floor_is_refused_with_the_right_setting(make_task, rows, noise):
    for spectra in observe(make_task(noise), rows):
        for other in LEVELS.keys() - {noise}:
            with pytest.raises(InputError, match=f"use one trained with task.noise={noise}$"):
                make_task(other).check(spectra[None])


@pytest.mark.parametrize(
    ("noise", "mistake", "cause"),
    [
        ("none", lambda spectra: spectra * 1e6, "looks like mK²"),
        ("ska-100h", lambda spectra: spectra * 1e6, "looks like mK²"),
        ("ska-100h", lambda spectra: spectra.swapaxes(2, 3), "transposed"),
        ("ska-1000h", lambda spectra: spectra.swapaxes(2, 3), "transposed"),
        ("ska-100h", lambda spectra: spectra[:, ::-1], "order of the bands"),
        ("ska-100h", lambda spectra: spectra - spectra.mean(axis=2, keepdims=True), "noise were subtracted"),
        ("none", lambda spectra: spectra[0], r"shape \(3, 10, 10\)"),
        ("none", lambda spectra: spectra * np.nan, "not finite"),
        ("none", lambda spectra: spectra * 0, "every value is zero"),
    ],
)
def test_gross_mistakes_are_refused_by_name(make_task, rows, noise, mistake, cause):
    task = make_task(noise)
    for spectra in observe(task, rows):
        with pytest.raises(InputError, match=cause):
            task.check(mistake(spectra[None]))
