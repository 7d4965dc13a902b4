"""What lies between the forest and a file: metal lines, the spectrograph, noise, gaps and the continuum."""

import math

import torch
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.engine.task import Batch
from hpcml.forest.general import grid
from hpcml.forest.general.dice import Dice, slow_wave

FWHM_SIGMAS = math.sqrt(8 * math.log(2))
_METAL_SLOT = 23
"""Pixels that hold one metal line at most. A prime, so that the network's strides cannot learn where."""
_GAP_SLOT = 7


def observe(flux: Tensor, pixel_kms: Tensor, draws: Draws, pixels: int) -> Batch:
    """The network's input, but for the redshift, from periodic `flux` with pixels of (examples, 1) km/s.

    `inside` marks the part that the spectrum spans, and `good` the part of that which is not masked.
    """
    dice = Dice(draws, "instrument")
    length, index = flux.shape[1], torch.arange(pixels, device=flux.device)
    contaminated = dice.chance(0.25)
    imperfect = contaminated | dice.chance(0.12)
    resolution_kms = dice.log_uniform(3, grid.COARSEST_RESOLUTION_KMS) * imperfect
    coarsest = torch.where(dice.chance(0.15), grid.COARSEST_PIXEL_KMS, 11)
    cutoff = grid.cutoff_s_km(9 + dice.uniform() * (coarsest - 9))

    k = grid.frequencies(length, flux.device) / pixel_kms
    response = grid.passband(k, cutoff) * grid.gaussian(k, resolution_kms / FWHM_SIGMAS)
    positions = index * (grid.GRID_KMS / pixel_kms)
    flux = grid.sample_spectrum(torch.fft.rfft(flux) * response, length, positions, 2 * length)

    blur_kms = torch.hypot(resolution_kms / FWHM_SIGMAS, 1 / cutoff)
    flux *= _metals(draws, dice.uniform(0, 0.5) * contaminated, blur_kms, pixels)
    # Continua are fitted too low more often than too high, and the zero level is not exact.
    continuum = slow_wave(draws, "continuum", pixels, 8).mul_(dice.uniform(0, 0.025) * contaminated)
    flux *= continuum.add_(1 + dice.uniform(-0.015, 0.04) * contaminated)
    flux += (1 - flux) * (dice.uniform(-0.01, 0.015) * contaminated)

    level = dice.peaked(math.log(0.001), math.log(0.25)).exp_().clamp_(*grid.NOISES)
    noise = slow_wave(draws, "depth", pixels, 8).mul_(dice.uniform(0, 0.35) * imperfect).exp_().mul_(level)
    photons = dice.uniform(0, 0.9) * imperfect

    def noise_at(flux: Tensor) -> Tensor:
        return flux.clamp(0, 1).sub_(1).mul_(photons).add_(1).sqrt_().mul_(noise).clamp_(min=grid.NOISES[0])

    flux += noise_at(flux) * filtered_noise(draws, pixels, cutoff)
    # From the noisy flux, as a pipeline's errors are: the true flux would leak through them.
    stated = noise_at(flux).mul_(dice.peaked(0.75, 1.25) ** contaminated).clamp_(min=grid.NOISES[0])

    shortest = grid.SHORTEST_KMS / grid.GRID_KMS
    span = torch.where(dice.chance(0.12), dice.log_uniform(shortest, max(pixels, shortest)), pixels)
    inside = (positions < length) & (index < span)
    return {
        "flux": flux,
        "noise": stated,
        "good": inside & ~(_gaps(draws, span, pixels) & imperfect),
        "inside": inside,
        "resolution_kms": resolution_kms,
        "cutoff_s_km": cutoff,
        "contaminated": contaminated,
    }


def filtered_noise(draws: Draws, pixels: int, cutoff: Tensor) -> Tensor:
    """Noise of unit variance in each of the network's pixels, after the passband."""
    k = grid.frequencies(pixels, cutoff.device) / grid.GRID_KMS
    waves = torch.view_as_complex(draws.normal("noise", len(k), 2).contiguous())
    return torch.fft.irfft(waves * grid.passband(k, cutoff).mul_(math.sqrt(0.5)), pixels, norm="ortho")


def _metals(draws: Draws, crowding: Tensor, blur_kms: Tensor, pixels: int) -> Tensor:
    """The flux that narrow lines let through. They come in groups, and would pass for very cold gas."""
    slots = math.ceil(pixels / _METAL_SLOT)
    present, group, place, width, strength = draws.uniform("metals", 5, slots).unbind(1)
    in_group = group[:, torch.arange(slots, device=group.device) // 4] < 0.25
    own_kms = 2 + 7 * width
    sigma_kms = torch.hypot(own_kms, blur_kms)
    depth = (present < crowding * (0.1 + 1.5 * in_group)) * (0.04 * 35**strength * own_kms / sigma_kms)
    offset = torch.arange(_METAL_SLOT, device=group.device) - (4 + place * (_METAL_SLOT - 9))[..., None]
    lines = grid.gaussian(offset, (grid.GRID_KMS / sigma_kms)[..., None]).mul_(depth[..., None])
    return (1 - lines.flatten(1)[:, :pixels]).relu_()


def _gaps(draws: Draws, span: Tensor, pixels: int) -> Tensor:
    """One wide gap, as for a damped absorber, and a sprinkling of bad pixels."""
    dice, index = Dice(draws, "gaps"), torch.arange(pixels, device=span.device)
    half_width = dice.log_uniform(0.002, 0.15) * span * dice.chance(0.6)
    wide = (index - dice.uniform() * span).abs() < half_width
    chosen = draws.uniform("bad pixels", math.ceil(pixels / _GAP_SLOT)) < dice.uniform(-0.03, 0.05)
    run = index % _GAP_SLOT < dice.uniform(1, _GAP_SLOT + 2)
    return wide | (chosen.repeat_interleave(_GAP_SLOT, dim=1)[:, :pixels] & run)
