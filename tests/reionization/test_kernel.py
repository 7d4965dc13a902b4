import copy

import torch
from hypothesis import given
from hypothesis import strategies as st

from hpcml.reionization.networks.convolutional import SqueezeExciteStage


@given(st.integers(2, 9), st.integers(1, 70), st.integers(2, 10), st.integers(2, 7), st.integers(0, 99))
def test_the_fused_stage_matches_the_plain_definition(examples, channels, rows, columns, seed):
    torch.manual_seed(seed)
    fused = SqueezeExciteStage(1, channels, 8)
    with torch.no_grad():
        fused.norm.weight.normal_()  # A negative one turns the pooling over.
        fused.norm.bias.normal_()
    plain = copy.deepcopy(fused)
    maps = (torch.randn(examples, channels, rows, columns) + 0.5).bfloat16()
    d_pooled = torch.randn(examples, channels, rows // 2, columns // 2).bfloat16()

    def results(stage, dtype):
        inputs = maps.to(dtype, copy=True).requires_grad_()
        pooled = stage.excite(inputs.clone())
        pooled.backward(d_pooled.to(dtype))
        gradients = [parameter.grad for part in (stage.norm, stage.gate) for parameter in part.parameters()]
        return (pooled.float(), inputs.grad.float()), (*gradients, *stage.norm.buffers())

    ours, theirs = results(fused, torch.bfloat16), results(plain, torch.float32)
    torch.testing.assert_close(ours[0], theirs[0], rtol=2**-8, atol=1e-3)
    torch.testing.assert_close(ours[1], theirs[1], rtol=1e-3, atol=1e-3)


def test_nan_is_not_swallowed():
    maps = torch.ones(2, 3, 4, 4).bfloat16()
    maps[0, 0, 1, 1] = torch.nan
    pooled = SqueezeExciteStage(1, 3, 8).excite(maps)
    assert pooled[:, 0].isnan().all()
