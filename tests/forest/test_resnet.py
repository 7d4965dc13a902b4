import pytest
import torch

from hpcml.forest.resnet import ResNet


def test_the_resnet_has_no_ends():
    torch.manual_seed(0)
    network, flux = ResNet(), torch.randn(2, 1024)
    torch.testing.assert_close(network(flux.roll(96, 1)), network(flux).roll(96, 1), rtol=0, atol=1e-4)


@pytest.mark.parametrize("pixels", [20, 557, 1001])
def test_the_resnet_takes_any_length(pixels):
    assert ResNet()(torch.randn(2, pixels)).shape == (2, pixels)


def test_a_sightline_shorter_than_the_field_of_view_is_read_as_if_it_repeated():
    network, flux = ResNet().eval(), torch.randn(2, 96)
    torch.testing.assert_close(network(flux), network(flux.repeat(1, 16))[:, :96], rtol=0, atol=1e-5)
