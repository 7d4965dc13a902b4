import io

import pytest
import torch

from hpcml.errors import InputError
from hpcml.reionization import networks
from hpcml.reionization.networks.convolutional import SECNN, SqueezeExciteStage
from tests.reionization.support import answer, batch_of, calibrated, floor, observe


@pytest.mark.parametrize("name", ["se-cnn", "dense"])
def test_a_short_training_predicts_light_cones_that_it_has_not_seen(make_task, rows, name):
    task = make_task()
    train = batch_of(task, {name: array[:150] for name, array in rows.items()})
    test = batch_of(task, {name: array[150:] for name, array in rows.items()})
    model = calibrated(task, train, networks.BY_NAME[name]).train()
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 100)
    for chosen in torch.randint(450, (100, 32)):
        optimizer.zero_grad()
        task.loss(model, {name: values[chosen] for name, values in train.items()}).mean().backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        assert task.metrics(task.predict(model.eval(), test), test)["r2"] > 0.7


def test_noise_is_fresh_each_epoch_and_leaves_the_examples_alone(make_task, rows):
    task, before = make_task("ska-100h"), rows["power"].clone()
    first, again, second = (batch_of(task, rows, epoch)["x"] for epoch in (0, 0, 1))
    assert torch.equal(first, again)
    assert (first != second).float().mean() > 0.999
    assert torch.equal(rows["power"], before)


@pytest.mark.parametrize("bands", ["one", "labelled", "all"])
@pytest.mark.parametrize("noise", ["none", "ska-100h"])
def test_a_saved_model_infers_from_users_spectra_what_it_predicted_in_training(make_task, rows, noise, bands):
    task = make_task(noise, bands=bands)
    batch = batch_of(task, rows)
    model, restored = calibrated(task, batch), task.build_model(SECNN).eval()
    restored.load_state_dict(model.state_dict())
    inferred = torch.from_numpy(answer(task, restored, observe(task, rows)).mean)
    torch.testing.assert_close(inferred, task.predict(model, batch).reshape(-1, 3))


@pytest.mark.parametrize(("hours", "noise"), [(100, "ska-100h"), (1000, "ska-1000h")])
def test_a_model_for_all_depths_is_told_the_same_depth_in_training_and_in_use(make_task, rows, hours, noise):
    task = make_task("ska", hours=hours, bands="all")
    batch = batch_of(task, rows)
    model = calibrated(task, batch)
    inferred = answer(task, model, batch["x"][:, :3].numpy() + floor(noise), noise=noise).mean
    torch.testing.assert_close(torch.from_numpy(inferred), task.predict(model, batch))


def test_a_labelled_band_comes_with_one_hot_maps(make_task, rows):
    x = batch_of(make_task(bands="labelled"), rows)["x"]
    assert torch.equal(x[3:6, 0], rows["power"][1])
    assert torch.equal(x[3:6, 1:], torch.eye(3)[..., None, None].expand(3, 3, 10, 10))


@pytest.mark.parametrize(("bias", "limit"), [(-100, 0), (100, 1)])
def test_predictions_are_clipped_but_the_loss_still_pulls_them_back(make_task, rows, bias, limit):
    task = make_task()
    batch = batch_of(task, rows)
    model = calibrated(task, batch)
    torch.nn.init.constant_(model.network[-1].bias, bias)
    assert (task.predict(model, batch) == limit).all()
    torch.testing.assert_close(task.error(model, batch), (batch["y"][:, 0] - limit) ** 2)
    task.loss(model, batch).mean().backward()
    assert model.network[-1].bias.grad * bias > 0


@pytest.mark.parametrize("network", networks.BY_NAME.values())
def test_autocast_does_not_round_the_prediction(network):
    with torch.autocast("cpu", torch.bfloat16):
        output = network(maps=3, outputs=2).eval()(torch.randn(8, 3, 10, 10))
    assert output.shape == (8, 2)
    assert (output != output.bfloat16()).any()


def test_gating_after_pooling_equals_the_papers_order():
    torch.manual_seed(0)
    stage, x = SqueezeExciteStage(2, 8, 2), torch.randn(4, 2, 10, 10)
    features = stage.norm(stage.convolution(x).relu())
    gated = features * stage.gate(features.mean((2, 3)))[..., None, None]
    torch.testing.assert_close(stage(x), torch.nn.functional.max_pool2d(gated, 2))


@pytest.mark.parametrize("bands", ["one", "all"])
def test_metrics_are_pooled_and_by_band(make_task, rows, bands):
    task = make_task(bands=bands)
    prediction = (rows["neutral_fraction"] + torch.tensor([0.0, 0.3, -0.6])).reshape(-1, task.spectra)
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


def test_a_store_of_another_kind_is_refused(make_task):
    with pytest.raises(InputError, match="this mock store has no array 'power'"):
        make_task(arrays={})
