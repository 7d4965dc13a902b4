import copy
from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpcml.reionization.networks.convolutional import SqueezeExciteStage


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@given(st.integers(2, 9), st.integers(1, 70), st.integers(2, 10), st.integers(2, 7), st.integers(0, 99))
def test_the_fused_stage_matches_the_plain_definition(dtype, examples, channels, rows, columns, seed):
    torch.manual_seed(seed)
    fused = SqueezeExciteStage(2, channels, 8)
    with torch.no_grad():
        # Few digits, so that the convolution is exact in bfloat16 and both sides pool the same cells.
        for parameter in fused.convolution.parameters():
            parameter.random_(-3, 4).div_(4)
        fused.norm.weight.normal_()  # A negative one turns the pooling over.
        fused.norm.bias.normal_()
    plain, fused.fused = copy.deepcopy(fused), True
    x = torch.randint(-4, 5, (examples, 2, rows, columns)) / 4
    d_pooled = torch.randn(examples, channels, rows // 2, columns // 2).bfloat16()

    def results(stage, bfloat16):
        inputs, d_maps = x.clone().requires_grad_(), []

        def convolve(*arguments, **keys):
            maps = torch.conv2d(*arguments, **keys)
            maps.register_hook(d_maps.append)
            return maps

        with torch.autocast("cpu", enabled=bfloat16), mock.patch("torch.nn.functional.conv2d", convolve):
            pooled = stage(inputs)
        pooled.backward(d_pooled.to(pooled.dtype))
        weights, bias, *exact = (parameter.grad for parameter in stage.parameters())
        maps = pooled.float(), d_maps[0].float()
        return maps, (*exact, *stage.norm.buffers()), (inputs.grad, weights, bias)

    ours, theirs = results(fused, dtype == torch.bfloat16), results(plain, bfloat16=False)
    torch.testing.assert_close(ours[0], theirs[0], rtol=2**-8 if dtype == torch.bfloat16 else 1e-4, atol=1e-3)
    torch.testing.assert_close(ours[1], theirs[1], rtol=1e-3, atol=1e-3)
    for rounded, exact in zip(ours[2], theirs[2], strict=True):
        assert (rounded - exact).norm() <= 0.02 * max(exact.norm(), theirs[2][1].norm()) + 1e-3


@pytest.mark.parametrize("bfloat16", [False, True])
def test_nan_is_not_swallowed(bfloat16):
    x = torch.ones(2, 1, 4, 4)
    x[0, 0, 1, 1] = torch.nan
    stage = SqueezeExciteStage(1, 3, 8)
    stage.fused = True
    with torch.autocast("cpu", enabled=bfloat16):
        assert stage(x).isnan().all()
