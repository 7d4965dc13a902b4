"""The forward model: from gas in real space to absorption in redshift space."""

import logging
import math
from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

DOPPLER_KMS = 0.12849
"""Hydrogen's Doppler parameter b at 1 K. It grows as √T, and a line's profile is exp(−Δv²/b²)."""
WINDOW = 4.0
"""Profiles are followed to at least this many b, where they have fallen to 10⁻⁷."""
NARROWEST_PIXELS = 0.1
"""A floor on b, which keeps gas at 0 K finite. Such a line already lies within its nearest pixel."""

logger = logging.getLogger(__name__)


def optical_depth(
    tau_real: Tensor,
    velocity_kms: Tensor,
    temperature_k: Tensor,
    pixel_kms: float,
    max_temperature_k: float | None = None,
) -> Tensor:
    """Optical depth in redshift space along periodic sightlines. The flux is its exp(−τ).

    Each pixel's `tau_real` moves by its peculiar velocity and spreads into a Doppler profile. Profiles
    are sampled at pixel centres and scaled to sum to one, so a sightline keeps its total at any
    temperature. The result is repeatable to the bit on each device, and has no gradient.

    Args:
        tau_real: Optical depth in real space, (..., pixels).
        velocity_kms: Peculiar velocity, positive towards later pixels. Broadcasts with `tau_real`.
        temperature_k: Gas temperature. Broadcasts with `tau_real`.
        pixel_kms: The Hubble flow across one pixel.
        max_temperature_k: Hotter gas is broadened as if it had this temperature. That fixes the window
            beforehand, so a GPU need not wait for the host, and the call fits in a CUDA graph.

    Returns:
        Float32, (..., pixels). A sightline with a NaN in it is all NaN.
    """
    if not pixel_kms > 0:
        raise ValueError(f"pixel_kms must be positive, not {pixel_kms}")
    fields = torch.broadcast_tensors(tau_real, velocity_kms, temperature_k)
    shape = fields[0].shape
    tau, velocity, temperature = (field.detach().float().reshape(-1, shape[-1]) for field in fields)

    # A line as wide as a periodic sightline is already flat.
    widest = float(shape[-1])
    if max_temperature_k is not None:
        widest = min(widest, max(DOPPLER_KMS * math.sqrt(max_temperature_k) / pixel_kms, NARROWEST_PIXELS))
    shift = velocity / pixel_kms
    width = temperature.sqrt().mul_(DOPPLER_KMS / pixel_kms).clamp_(NARROWEST_PIXELS, widest)

    if kernel := _kernel_for(tau.device):
        return kernel(tau, shift, width, WINDOW).reshape(shape)
    if max_temperature_k is None:
        widest = float(width.nan_to_num().max())
    return deposit(tau, shift, width, reach=math.ceil(WINDOW * widest)).reshape(shape)


@cache
def _kernel_for(device: torch.device) -> Callable[[Tensor, Tensor, Tensor, float], Tensor] | None:
    """Each is imported here, since its compiler is slow to import."""
    if device.type == "cpu":
        from hpcml.forest import cpu_kernel

        return cpu_kernel.deposit
    if device.type != "cuda":
        return None
    try:
        from hpcml.forest import gpu_kernel

        line = torch.ones(1, 1, device=device)
        gpu_kernel.deposit(line, line, line, WINDOW)
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton needs a C compiler, which some compute nodes lack.
        logger.warning("the forward model runs without its GPU kernel, and so far more slowly: %s", error)
        return None
    return gpu_kernel.deposit


def deposit(tau: Tensor, shift: Tensor, width: Tensor, reach: int) -> Tensor:
    """The definition, in plain torch: sum a Gaussian line from each pixel, to `reach` pixels either side.

    `tau`, `shift` and the Doppler parameter `width` are (sightlines, pixels); the last two are in pixels.
    """
    pixels = tau.shape[1]
    whole = shift.round()
    fraction = shift - whole
    nearest = torch.arange(pixels, device=tau.device) + whole.long()
    steps = range(-reach, reach + 1)

    def profile(step: int) -> Tensor:
        return ((step - fraction) / width).square_().neg_().exp_()

    # A GPU scatters in no fixed order, which changes a sum of floats but not one of integers.
    # So count in units of 2⁻⁶⁰ of each sightline's total.
    unit = tau.double().abs().sum(1, keepdim=True).clamp_(min=1e-30) * 2.0**-60
    height = tau / unit / sum(profile(step) for step in steps)
    counts = torch.zeros_like(nearest)
    for step in steps:
        counts.scatter_add_(1, (nearest + step) % pixels, (height * profile(step)).long())
    return (counts * unit).float().where(height.isfinite().all(1, keepdim=True), math.nan)
