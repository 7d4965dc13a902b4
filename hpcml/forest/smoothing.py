"""Gaussian smoothing along periodic sightlines."""

import torch
from torch import Tensor


def smooth(values: Tensor, sigma_pixels: float) -> Tensor:
    """Convolve the last axis with a periodic Gaussian of unit sum."""
    pixels = values.shape[-1]
    index = torch.arange(pixels, device=values.device, dtype=values.dtype)
    # Sampled in real space: the analytic transform of a narrow Gaussian would ring, and go negative.
    kernel = torch.softmax(-0.5 * (torch.minimum(index, pixels - index) / sigma_pixels) ** 2, dim=0)
    return torch.fft.irfft(torch.fft.rfft(values).mul_(torch.fft.rfft(kernel)), pixels)
