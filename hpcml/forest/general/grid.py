"""The network's velocity grid, and how periodic spectra of any pixel size get onto it."""

import math

import torch
from torch import Tensor

from hpcml.errors import InputError

GRID_KMS = 10.0
"""The network's pixel."""
CELL = 32
"""Its input is a whole number of cells of this many pixels."""
STEP = 16
"""It answers at points this many pixels apart, a third of the σ that the temperature is smoothed by."""
PASSBAND_S_KM = 0.25
"""Thermal broadening leaves nothing but noise at higher wavenumbers."""

# What training covers, and so what a spectrum must keep within.
REDSHIFTS = (1.8, 5.4)
MEAN_FLUXES = (0.2, 0.95)
COARSEST_PIXEL_KMS = 21.0
COARSEST_RESOLUTION_KMS = 25.0
SHORTEST_KMS = 1500.0
NOISES = (0.005, 0.14)
"""Over the continuum, in one of the network's pixels. Cleaner spectra are given the least of these, which
hides the traces of a simulation's own grid."""


def check_coverage(what: str, pixels: int, pixel_kms: float, redshift: float, periodic: bool) -> None:
    if not REDSHIFTS[0] <= redshift <= REDSHIFTS[1]:
        raise InputError(
            f"redshift out of range: {what} is at z = {redshift:.2f}, "
            f"and the model covers {REDSHIFTS[0]} to {REDSHIFTS[1]}"
        )
    if pixel_kms > COARSEST_PIXEL_KMS:
        raise InputError(
            f"too coarse: {what} has pixels of {pixel_kms:.3g} km/s, which hide the lines' thermal widths. "
            f"The model takes up to {COARSEST_PIXEL_KMS:g}"
        )
    # A periodic sightline can be continued, by as much again at each end.
    if pixels * pixel_kms < (shortest_kms := SHORTEST_KMS / 3 if periodic else SHORTEST_KMS):
        raise InputError(
            f"too short: {what} spans {pixels * pixel_kms:.0f} km/s, and the model needs {shortest_kms:.0f}"
        )


def check_mean_flux(mean: float, remedy: str = "") -> None:
    """With room for chance, which scatters training's own examples about the mean that they aim at."""
    low, high = MEAN_FLUXES
    if not low - 0.06 <= mean <= high + 0.03:
        raise InputError(
            f"the mean flux is {mean:.2f}, and the model was trained from {low} to {high}{remedy}"
        )


def effective_depth[Number: (float, Tensor)](redshift: Number) -> Number:
    """Roughly the observed −ln of the mean flux."""
    return 0.38 * ((1 + redshift) / 4) ** 3.6


def frequencies(length: int, device: torch.device) -> Tensor:
    """Of `rfft`, in radians a pixel."""
    return math.tau * torch.fft.rfftfreq(length, device=device)


def real_field(transform: Tensor, length: int, norm: str = "backward") -> Tensor:
    """`irfft` of any amplitudes. The constant and Nyquist modes are made real, in place.

    A CPU ignores their imaginary parts, but cuFFT's result is undefined unless they are zero.
    """
    transform.imag[..., :: length if length % 2 else length // 2].zero_()
    return torch.fft.irfft(transform, length, norm=norm)


def cutoff_s_km(pixel_kms: Tensor) -> Tensor:
    """The wavenumber up to which a spectrum with such pixels is kept."""
    return (0.8 * math.pi / pixel_kms).clamp(max=PASSBAND_S_KM)


def passband(k_s_km: Tensor, cutoff: Tensor) -> Tensor:
    """Every spectrum passes this filter, so that its noise looks the same whatever its pixels were."""
    return 1 / (1 + (k_s_km / cutoff).clamp(max=10).square().square() ** 3)


def gaussian(k: Tensor, sigma: Tensor | float) -> Tensor:
    """The transform of a Gaussian. The floor keeps clear of subnormal numbers, which are slow."""
    return (k * sigma).square_().mul_(-0.5).clamp_(min=-30).exp_()


def wrapped(whole_numbers: Tensor, period: int) -> Tensor:
    """As indices. The remainder of integers is several times slower."""
    return (whole_numbers - ((whole_numbers + 0.5) / period).floor_().mul_(period)).long()


def sample(values: Tensor, positions: Tensor) -> Tensor:
    """Interpolate periodic (examples, pixels) linearly, at (examples, points) positions in pixels."""
    below = positions.floor()
    index = wrapped(below, values.shape[1])
    return values.gather(1, index).lerp_(values.roll(-1, 1).gather(1, index), positions - below)


def sample_spectrum(transform: Tensor, length: int, positions: Tensor, points: int) -> Tensor:
    """The field of `length` pixels that has this `rfft`, at `positions`, by way of `points` samples of it."""
    transform = transform[:, : points // 2 + 1]
    # Linear interpolation smooths, by a known amount.
    sharpen = torch.sinc(torch.arange(transform.shape[1], device=transform.device) / points) ** -2
    samples = torch.fft.irfft(transform * (sharpen * (points / length)), points)
    return sample(samples, positions * (points / length))


def points(pixels: int, device: torch.device) -> Tensor:
    """Where the network answers, in its pixels."""
    return torch.arange(0, pixels, STEP, device=device) + (STEP - 1) / 2


def whole_cells(pixels: float) -> int:
    return CELL * math.ceil(pixels / CELL)
