"""From linear modes to the density and velocity of gas, by the Zel'dovich approximation.

Along the sightline gas really moves, so voids widen and walls sharpen, with infall to match. Across it,
each parcel is only squeezed or stretched, which sets how much mass it puts on the line.
"""

import math

import torch
from torch import Tensor

from hpcml.forest.layout import PIXEL_MPC_H, PIXELS
from hpcml.forest.modes import WAVENUMBERS
from hpcml.forest.smoothing import smooth

COLLAPSED_AREA = 0.03
"""The share of its cross-section that pressure leaves to a parcel that has collapsed across the line."""
MARGIN_PIXELS = 384
"""Farther than any gas moves: over ten times the rms displacement at z = 2."""


def evolve(modes: Tensor, sigma_across: float, pressure_mpc_h: float) -> tuple[Tensor, Tensor]:
    """Density over the mean, and the mass-weighted displacement in Mpc/h, each (sightlines, pixels).

    Args:
        modes: Compression along and across the sightlines, (sightlines, 2, wavenumbers).
        sigma_across: The rms of the second, over the whole volume.
        pressure_mpc_h: The Gaussian σ by which pressure thickens the walls once they have formed.
    """
    k = torch.tensor(WAVENUMBERS, dtype=torch.float32, device=modes.device)
    k[0] = math.inf
    displacement = torch.fft.irfft(modes[:, 0] * (1j / k), norm="forward")
    mass = _squeeze(torch.fft.irfft(modes[:, 1], norm="forward"), sigma_across)
    moved = _move(torch.stack([mass, mass * displacement]), displacement / PIXEL_MPC_H)
    density, momentum = smooth(moved, pressure_mpc_h / PIXEL_MPC_H)
    return density, momentum / density


def _squeeze(compression: Tensor, sigma: float) -> Tensor:
    """The density that compression across the line gives a parcel. Its mean is one."""
    # A parcel's side is 1 − δ/2, and a sightline meets it in proportion to the square of that.
    # These are the mean and spread of the side under that weighting.
    variance = sigma**2 / 4
    mean = (1 + 3 * variance) / (1 + variance)
    spread = math.sqrt((1 + 6 * variance + 3 * variance**2) / (1 + variance) - mean**2)

    def density(deviate: Tensor) -> Tensor:
        return 1 / ((mean - spread * deviate).clamp(min=0).square() + COLLAPSED_AREA)

    deviates = torch.linspace(-6, 6, 1001, device=compression.device)
    return density(compression / sigma) / (density(deviates) * torch.softmax(-(deviates**2) / 2, 0)).sum()


def _move(amounts: Tensor, shift_pixels: Tensor) -> Tensor:
    """Carry `amounts` (quantities, sightlines, pixels) by `shift_pixels`, keeping each sightline's total."""
    start = torch.arange(-MARGIN_PIXELS, PIXELS + MARGIN_PIXELS, device=amounts.device)
    amounts = amounts[..., start % PIXELS].double()
    end = start + shift_pixels[:, start % PIXELS].double()
    # Streams of gas shock and stick where dark matter would cross, so parcels stay in order.
    end = (end.cummax(1).values + end.flip(1).cummin(1).values.flip(1)) / 2

    # A pixel gets the difference between the amounts that end up before its two edges.
    edges = (torch.arange(PIXELS + 1, device=end.device) - 0.5).double().repeat(len(end), 1)
    after = torch.searchsorted(end, edges)
    before = after - 1
    fraction = (edges - end.gather(1, before)) / (end.gather(1, after) - end.gather(1, before))
    cumulative = amounts.cumsum(2) - amounts / 2
    lower, upper = (cumulative.gather(2, index.expand(len(amounts), -1, -1)) for index in (before, after))
    return lower.lerp(upper, fraction).diff().float()
