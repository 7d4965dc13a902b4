"""What lies between the forest and a file: metal lines, the spectrograph, noise, gaps and the continuum."""

import math

import torch
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.engine.task import Batch
from hpcml.forest.general import grid
from hpcml.forest.general.dice import Dice, slow_wave

FWHM_SIGMAS = math.sqrt(8 * math.log(2))
_SYSTEM_PIXELS = 19
"""The span of a system of metal lines."""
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

    repeats = max(1, round(length / pixels))
    metals = _metals(draws, contaminated, math.ceil(length / repeats))
    flux = flux * metals.repeat_interleave(repeats, dim=1)[:, :length]
    k = grid.frequencies(length, flux.device) / pixel_kms
    response = grid.passband(k, cutoff) * grid.gaussian(k, resolution_kms / FWHM_SIGMAS)
    positions = index * (grid.GRID_KMS / pixel_kms)
    flux = grid.sample_spectrum(torch.fft.rfft(flux) * response, length, positions, 2 * length)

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
    return grid.real_field(waves * grid.passband(k, cutoff).mul_(math.sqrt(0.5)), pixels, norm="ortho")


def _metals(draws: Draws, contaminated: Tensor, pixels: int) -> Tensor:
    """The flux that narrow lines let through, alone and in crowded systems. They would pass for cold gas."""
    dice = Dice(draws, "metals")
    system, crowding, strength = draws.uniform("systems", 3, math.ceil(pixels / _SYSTEM_PIXELS)).unbind(1)
    rate = (0.006 * dice.uniform() + 0.6 * crowding * (system < dice.uniform(0, 0.2))) * contaminated
    by_system = torch.stack([rate.clamp(min=1e-12), 0.05 * 100**strength])
    rate, strength = by_system.repeat_interleave(_SYSTEM_PIXELS, dim=2)[..., :pixels]
    # One number says both whether a pixel has a line and how strong it is.
    tau = (1 - draws.uniform("lines", pixels) / rate).relu_().mul_(strength)
    tau = tau.lerp((tau.roll(1, 1) + tau.roll(-1, 1)) / 2, dice.uniform(0, 0.4))
    return tau.neg_().exp_()


def _gaps(draws: Draws, span: Tensor, pixels: int) -> Tensor:
    """One wide gap, as for a damped absorber, and a sprinkling of bad pixels."""
    dice, index = Dice(draws, "gaps"), torch.arange(pixels, device=span.device)
    half_width = dice.log_uniform(0.002, 0.15) * span * dice.chance(0.6)
    wide = (index - dice.uniform() * span).abs() < half_width
    chosen = draws.uniform("bad pixels", math.ceil(pixels / _GAP_SLOT)) < dice.uniform(-0.03, 0.05)
    run = index % _GAP_SLOT < dice.uniform(1, _GAP_SLOT + 2)
    return wide | (chosen.repeat_interleave(_GAP_SLOT, dim=1)[:, :pixels] & run)
