import copy

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import hpcml
from hpcml.engine import shortcuts
from hpcml.engine.objective import Fusable, Objective
from hpcml.engine.optimizer import Optimizer
from hpcml.runs.recipe import Recipe

CPU, DRAWS = torch.device("cpu"), hpcml.Draws.of(torch.arange(32))


class Regression(hpcml.Task):
    def loss(self, model, batch):
        return (model(batch["x"]).float()[:, 0] - batch["y"]).square()


class Call(nn.Module):
    def __init__(self, function, inner=None):
        super().__init__()
        self.function, self.inner = function, inner

    def forward(self, x):
        return self.function(x) if self.inner is None else self.function(self.inner, x)


class Fused(Fusable):
    def __init__(self, kernel):
        super().__init__()
        self.kernel = kernel

    def forward(self, x):
        return self.kernel(x) if self.fused else x.tanh()


def problem(middle):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), middle, nn.Flatten(), nn.Linear(64, 1))
    return Objective(Regression(None, None), model), {"x": torch.randn(32, 2, 6, 6), "y": torch.randn(32)}


@pytest.mark.parametrize(
    ("middle", "expected"),
    [
        (nn.Dropout(0.2), ["keyed_dropout", "channels_last", "bfloat16"]),
        (Call(lambda x: x.view(len(x), -1)), ["bfloat16"]),
        (Call(lambda x: x.as_strided((len(x), 64), (64, 1))), ["bfloat16"]),
        (Call(lambda x: (x + 3000) - 3000), ["channels_last"]),
        (
            Call(lambda drop, x: checkpoint(drop, x, use_reentrant=False), nn.Dropout()),
            ["bfloat16"],
        ),
        (Fused(lambda x: 2 * torch.sigmoid(2 * x) - 1), ["channels_last", "fused_kernels", "bfloat16"]),
        (Fused(torch.sigmoid), ["channels_last", "bfloat16"]),
    ],
    ids=[
        "plain",
        "raises-in-another-layout",
        "wrong-in-another-layout",
        "needs-precision",
        "recomputes",
        "fuses",
        "has-a-wrong-kernel",
    ],
)
def test_a_shortcut_is_taken_only_where_it_gives_the_plain_gradient(middle, expected):
    objective, batch = problem(middle)
    before = copy.deepcopy(objective.state_dict())
    assert shortcuts.choose(objective, batch, DRAWS, allow_bfloat16=True) == expected
    assert all(torch.equal(before[name], value) for name, value in objective.state_dict().items())


def test_bfloat16_stops_holding_once_the_model_is_as_accurate_as_its_rounding():
    objective, batch = problem(nn.Tanh())
    objective.eval().use(["bfloat16"])
    assert shortcuts.bfloat16_holds(objective, batch, CPU)
    batch["y"] = objective.model(batch["x"])[:, 0].detach() + 1e-3 * torch.randn(32)
    assert not shortcuts.bfloat16_holds(objective, batch, CPU)


def test_keyed_dropout_drops_its_share_afresh_at_each_call_and_keeps_the_mean():
    class Masks(hpcml.Task):
        def loss(self, model, batch):
            self.masks = model(batch["x"]), model(batch["x"])
            return batch["x"].sum(1)

    objective = Objective(Masks(None, None), nn.Dropout(0.3))
    objective.use(["keyed_dropout"])
    objective({"x": torch.ones(32, 2000)}, DRAWS)
    first, second = objective.task.masks
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.3**2, abs=0.005)


@pytest.mark.parametrize(("name", "stock"), [("adam", torch.optim.Adam), ("adamw", torch.optim.AdamW)])
def test_the_fast_step_matches_stock_pytorch(name, stock):
    (ours, batch), (plain, _) = problem(nn.Tanh()), problem(nn.Tanh())
    ours.use(["channels_last"])
    recipe = Recipe(data="", optimizer=name, weight_decay=0.1, model={"class": ""}, task={"class": ""})
    fused, reference = (
        Optimizer(ours.model, recipe, CPU),
        stock(plain.parameters(), lr=0.01, weight_decay=0.1),
    )
    fused.lr.fill_(0.01)
    for _ in range(5):
        reference.zero_grad()
        for objective, optimizer in ((ours, fused), (plain, reference)):
            objective(batch, DRAWS).mean().backward()
            optimizer.step()
    torch.testing.assert_close(ours(batch, DRAWS), plain(batch, DRAWS), rtol=1e-3, atol=1e-4)
