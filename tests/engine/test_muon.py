import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import hpcml
from hpcml.engine import muon
from hpcml.engine.optimizer import Optimizer
from hpcml.runs.folder import Run
from hpcml.runs.recipe import Recipe
from tests.engine.packs import ONE_CPU, train_as_team, train_pack, twins
from tests.support import results, small_store

RECIPE = Recipe(data="", optimizer="muon", weight_decay=0.1, model={"class": ""}, task={"class": ""})


def train(model, x, *optimizers):
    """How far each parameter moves."""
    before = copy.deepcopy(model)
    for _ in range(4):
        model.zero_grad()
        model(x).sin().sum().backward()
        for optimizer in optimizers:
            optimizer.step()
    return [(new - old).flatten() for new, old in zip(model.parameters(), before.parameters(), strict=True)]


def ours(model, bfloat16=False):
    optimizer = Optimizer(model, RECIPE, torch.device("cpu"), bfloat16)
    optimizer.lr.fill_(0.001)
    return optimizer


@given(st.integers(1, 40), st.integers(1, 40), st.floats(-8, 8), st.integers(0, 99))
def test_singular_values_come_near_one_and_their_directions_stay(rows, columns, log10_size, seed):
    torch.manual_seed(seed)
    left, _, right = torch.linalg.svd(torch.randn(2, rows, columns), full_matrices=False)
    values = 10**log10_size * (0.1 + torch.rand(2, 1, min(rows, columns)))
    found = left.mT @ muon.orthogonal(left * values @ right, torch.float32) @ right.mT
    diagonal = found.diagonal(dim1=1, dim2=2)
    assert ((diagonal > 0.65) & (diagonal < 1.25)).all()
    torch.testing.assert_close(found, diagonal.diag_embed(), rtol=0, atol=1e-3)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_it_matches_stock_muon_on_matrices_and_adamw_on_the_rest(bfloat16):
    torch.manual_seed(0)
    sizes = (40, 32), (32, 32), (32, 32), (32, 48), (48, 2)
    model = nn.Sequential(*(part for size in sizes for part in (nn.Linear(*size), nn.ReLU())))[:-1]
    stock, x = copy.deepcopy(model), torch.randn(200, 40)
    matrices = [layer.weight for layer in stock[:-1:2]]
    rest = [stock[-1].weight, *(layer.bias for layer in stock[::2])]
    expected = train(
        stock,
        x,
        torch.optim.Muon(matrices, 0.001, weight_decay=0.1, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, 0.001, weight_decay=0.1),
    )
    for found, wanted in zip(train(model, x, ours(model, bfloat16)), expected, strict=True):
        assert (found - wanted).norm() < 0.15 * wanted.norm()  # torch's own rounds to bfloat16.


def test_a_convolution_moves_as_the_matrix_that_it_is():
    torch.manual_seed(0)
    convolution, linear, x = nn.Conv2d(4, 40, 3), nn.Linear(36, 40), torch.randn(200, 4, 3, 3)
    linear.load_state_dict({"weight": convolution.weight.flatten(1), "bias": convolution.bias})
    convolution.to(memory_format=torch.channels_last)
    torch.testing.assert_close(
        train(convolution, x, ours(convolution)), train(linear, x.flatten(1), ours(linear)), rtol=0, atol=1e-5
    )


def test_a_stopped_member_ends_with_the_same_bits(tmp_path, monkeypatch):
    monkeypatch.setattr("hpcml.engine.pack._POLL_SECONDS", 0)
    keys = small_store("supervised", tmp_path, ONE_CPU) | {"optimizer": "muon", "epochs": 3, "batch_size": 8}
    run = Run(hpcml.train("supervised", keys, on=ONE_CPU))
    (twin,) = twins(run, tmp_path)
    train_pack(run, [twin], iter([False] * 3 + [True]).__next__)
    assert twin.record().state == "interrupted"
    train_pack(run, [twin])
    assert (twin.weights.read_bytes(), twin.metrics.read_bytes()) == results(run)["seed-0"]


def test_two_workers_match_one(tmp_path):
    keys = small_store("supervised", tmp_path, ONE_CPU) | {"optimizer": "muon", "precision": "float32"}
    run = Run(hpcml.train("supervised", keys | {"epochs": 2, "batch_size": 8}, on=ONE_CPU))
    (twin,) = twins(run, tmp_path)
    train_as_team(run, twin, workers=2)
    assert twin.history() == [pytest.approx(entry, rel=1e-3) for entry in run.members()[0].history()]
