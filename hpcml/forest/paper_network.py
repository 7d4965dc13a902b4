"""The network of the paper's Figure 4: a convolution and two dense layers."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

TAPS = 5
"""Of the convolution, and of the pooling."""
SELU_FLOOR = -1.7581
LINE_FILTERS = ((2.0, 0, 3, 2, 0), (2.0, 0, 3, -2, 0))
"""Over the flux's principal components: its level, slope, curvature, and two finer ones."""
LINE_THRESHOLD = 7.0
NEARBY_PIXELS = 64
"""The scale over which the first dense layer starts out counting lines."""
NEARBY_WEIGHT, NEARBY_BIAS = -5.0, 3.8


class PaperNetwork(nn.Sequential):
    """From flux to temperature, both (sightlines, pixels). It has 25.2 million parameters at 4,096 pixels.

    Both starts have the same layers and can learn the same functions. From torch's, the network settles on
    the mean curvature of the flux, which says little. It does far better by asking whether any line nearby
    is too narrow for hot gas, so `lines` starts it there.
    """

    def __init__(
        self,
        pixels: int,
        dropout: float = 0.0,
        start: Annotated[
            Literal["lines", "torch"], Field(description="As a detector of narrow lines, or at random.")
        ] = "lines",
        filter_rate: Annotated[
            float, Field(gt=0, description="The convolution's learning rate over the dense layers'.")
        ] = 1.0,
    ) -> None:
        filters = PooledConv(filter_rate)
        gather, spread = Dense(pixels - 2 * (TAPS - 1), pixels // 2), Dense(2 * (pixels // 2), pixels)
        # Max pooling commutes with SELU, which is monotonic. Most pixels have no narrow line: measuring them
        # from SELU's floor, which the next bias could absorb, keeps them out of the next layer's gradient.
        activation = SeluAbove(SELU_FLOOR if start == "lines" else 0)
        super().__init__(filters, activation, gather, nn.SELU(), nn.Flatten(), nn.Dropout(dropout), spread)
        self.start = start

    @torch.no_grad()
    def prepare(self, flux: Tensor) -> None:
        """Set the first weights, given some of the flux that it will be trained on."""
        if self.start == "torch":
            return
        filters, _, gather, *_, spread = self
        assert isinstance(filters, PooledConv) and isinstance(gather, Dense) and isinstance(spread, Dense)
        filters.start_at(flux, torch.tensor(LINE_FILTERS), -LINE_THRESHOLD)
        pixels = flux.shape[1]
        centres = 2 * torch.arange(gather.out_features) + 0.5
        apart = (centres[:, None] - (torch.arange(gather.in_features) + TAPS - 1)).abs_()
        nearness = torch.softmax(torch.minimum(apart, pixels - apart).div_(-NEARBY_PIXELS), dim=1)
        gather.weight.copy_(nearness.mul_(NEARBY_WEIGHT))
        gather.bias.fill_(NEARBY_BIAS)
        spread.weight.zero_()
        spread.bias.zero_()


class PooledConv(nn.Module):
    """Two filters, then max pooling with a stride of one: (sightlines, 2, pixels − 8).

    Adam moves every parameter at about the same pace, which is far too slow for the filters when it suits
    the dense layers. So the filters are their parameters times a `rate`, over a fixed `basis`.
    """

    basis: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__()
        stock, self.rate = nn.Conv1d(1, 2, TAPS), rate
        assert stock.bias is not None
        self.weight = nn.Parameter(stock.weight.detach()[:, 0] / rate)
        self.bias = nn.Parameter(stock.bias.detach() / rate)
        self.register_buffer("basis", torch.eye(TAPS))

    def start_at(self, flux: Tensor, weight: Tensor, bias: float) -> None:
        """Take as the basis the principal components of `flux` over five pixels, each of unit variance."""
        windows = flux.unfold(1, TAPS, TAPS).flatten(0, 1).double().cpu()
        variances, components = torch.linalg.eigh(windows.T.cov())
        scales = components[-1].sign() / variances.clamp(min=1e-8).sqrt()
        self.basis.copy_((components * scales).T.flip(0))
        self.weight.copy_(weight / self.rate)
        self.bias.fill_(bias / self.rate)

    def filters(self) -> tuple[Tensor, Tensor]:
        """The weights (2, 5) and biases of the convolution."""
        return (self.weight[..., None] * self.basis).sum(1) * self.rate, self.bias * self.rate

    def forward(self, flux: Tensor) -> Tensor:
        if flux.is_cpu and flux.dtype == torch.float32 and not flux.requires_grad:
            from hpcml.forest.peaks import Peaks  # Numba is slow to import.

            return Peaks.apply(flux, *self.filters())
        return self.plain(flux)

    def plain(self, flux: Tensor) -> Tensor:
        weight, bias = self.filters()
        # The filters take small differences of the flux, which bfloat16 would round away.
        with torch.autocast("cuda" if flux.is_cuda else "cpu", enabled=False):
            return functional.max_pool1d(functional.conv1d(flux[:, None], weight[:, None], bias), TAPS, 1)


class SeluAbove(nn.Module):
    def __init__(self, zero: float) -> None:
        super().__init__()
        self.zero = zero

    def forward(self, x: Tensor) -> Tensor:
        return functional.selu(x) - self.zero


class Dense(nn.Linear):
    """On a CPU, predicts through oneDNN. torch picks MKL for float32, which is half as fast on AMD's."""

    def forward(self, input: Tensor) -> Tensor:
        predicting = not (torch.is_grad_enabled() or torch.is_autocast_enabled("cpu"))
        if predicting and input.is_cpu and torch.backends.mkldnn.is_available():
            return super().forward(input.to_mkldnn()).to_dense()
        return super().forward(input)
