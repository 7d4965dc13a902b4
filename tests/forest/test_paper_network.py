import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from hpcml.forest.paper_network import PaperNetwork, PooledConv


def test_it_has_its_published_size():
    with torch.device("meta"):
        network = PaperNetwork(4096)
        assert network(torch.empty(3, 4096)).shape == (3, 4096)
    assert sum(parameter.numel() for parameter in network.parameters()) == 25_155_596


@pytest.mark.parametrize("start", ["lines", "torch"])
def test_it_is_figure_four_in_stock_layers(start):
    torch.manual_seed(0)
    network, flux = PaperNetwork(64, start=start, filter_rate=100), torch.randn(8, 64)
    network.prepare(flux)
    filters, activation, gather, *_, spread = network
    spread.reset_parameters()

    conv, first, second = nn.Conv1d(1, 2, 5), nn.Linear(56, 32), nn.Linear(64, 64)
    stock = nn.Sequential(conv, nn.SELU(), nn.MaxPool1d(5, 1), first, nn.SELU(), nn.Flatten(), second)
    weight, bias = filters.filters()
    conv.load_state_dict({"weight": weight[:, None], "bias": bias})
    absorbed = gather.bias - activation.zero * gather.weight.sum(1)
    first.load_state_dict({"weight": gather.weight, "bias": absorbed})
    second.load_state_dict(spread.state_dict())
    for training in (True, False):
        with torch.set_grad_enabled(training):
            torch.testing.assert_close(network(flux), stock(flux[:, None]), rtol=0, atol=1e-4)


@settings(deadline=None, derandomize=True, max_examples=15)
@given(rows=st.integers(1, 4), pixels=st.integers(9, 100), seed=st.integers(0, 99))
def test_the_fused_filters_have_the_plain_values_and_gradients(rows, pixels, seed):
    torch.manual_seed(seed)
    layer, flux = PooledConv(rate=3), torch.randn(pixels, rows).T
    fused, plain = layer(flux), layer.plain(flux)
    torch.testing.assert_close(fused, plain)
    upstream = torch.randn_like(plain)
    gradients = [torch.autograd.grad(output, [*layer.parameters()], upstream) for output in (fused, plain)]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


def test_the_flux_can_have_a_gradient_too():
    flux = torch.randn(2, 32, requires_grad=True)
    PaperNetwork(32)(flux).sum().backward()
    assert flux.grad.abs().sum() > 0


def test_the_filters_basis_whitens_smooth_flux():
    torch.manual_seed(0)
    network, flux = PaperNetwork(100), torch.randn(200, 100).cumsum(1)
    network.prepare(flux)
    components = flux.unfold(1, 5, 5).flatten(0, 1) @ network[0].basis.T
    torch.testing.assert_close(components.T.cov(), torch.eye(5), rtol=0, atol=1e-3)
