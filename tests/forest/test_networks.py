import pytest
import torch

from hpcml.errors import InputError
from hpcml.forest.networks import PaperNetwork, ResNet, Scaled


def test_the_papers_network_has_its_published_size():
    with torch.device("meta"):
        network = PaperNetwork(4096)
        assert network(torch.empty(3, 4096)).shape == (3, 4096)
    assert sum(parameter.numel() for parameter in network.parameters()) == 25_155_596


@pytest.mark.parametrize("network", [PaperNetwork, ResNet])
def test_under_autocast_kelvin_stay_float32_and_every_weight_learns(network):
    torch.manual_seed(0)
    model, flux = Scaled(network(1024, dropout=0.1)), torch.rand(4, 1024)
    model.fit(flux, 1e4 * (1 + flux))
    with torch.autocast("cpu", torch.bfloat16):
        temperature = model(flux)
    assert (temperature.shape, temperature.dtype) == (flux.shape, torch.float32)
    temperature.square().mean().backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.parameters())


def test_the_resnet_has_no_ends():
    torch.manual_seed(0)
    network, flux = ResNet(1024), torch.randn(2, 1024)
    torch.testing.assert_close(network(flux.roll(96, 1)), network(flux).roll(96, 1), rtol=0, atol=1e-4)


def test_the_resnet_refuses_a_length_that_its_strides_do_not_divide():
    with pytest.raises(InputError, match="multiple of 32"):
        ResNet(4001)
