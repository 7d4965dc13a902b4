import pytest
import torch

from hpcml.errors import InputError
from hpcml.forest.resnet import ResNet


def test_the_resnet_has_no_ends():
    torch.manual_seed(0)
    network, flux = ResNet(1024), torch.randn(2, 1024)
    torch.testing.assert_close(network(flux.roll(96, 1)), network(flux).roll(96, 1), rtol=0, atol=1e-4)


def test_the_resnet_refuses_a_length_that_its_strides_do_not_divide():
    with pytest.raises(InputError, match="multiple of 32"):
        ResNet(4001)
