"""Many kinds of gas from a store of one kind.

Thermal broadening is not all that widens a line: so do pressure, the Hubble flow across an absorber, and its
inner motions. A network that has seen one mix of these takes any other for a change of temperature.
The ranges, and their powers of 1 + z, are centred where they match `hpcml.forest.hydro`. Their tails reach
the smoother gas of coarse simulations.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.engine.task import Batch
from hpcml.forest.general import grid
from hpcml.forest.general.dice import Dice, slow_wave
from hpcml.forest.simulation import RECOMBINATION_INDEX

FLOW_INDEX = 0.44
"""The Hubble flow across a comoving length grows as this power of 1 + z, to 2% over the redshifts used."""
LOG_DENSITIES = (-5, 7)
"""A range that transforms in float32 can hold."""
SHOCK_KMS = 25.0
"""The Gaussian σ of the surroundings whose density decides whether gas has been shocked."""
OUTFLOW_KMS = 25.0
"""Pressure drives gas down the gradient of ln ρ, at up to this squared times the gradient in s/km."""
OUTFLOW_SCALE_KMS = 14.0
"""The Gaussian σ over which that gradient is taken."""


class Kept(NamedTuple):
    """Shares of the examples that stay as the store has them."""

    structure: float
    all_else: float
    """Of those that keep the structure."""


class Gas(NamedTuple):
    """Fields are (examples, pixels) on the store's grid, and the rest (examples, 1)."""

    tau_real: Tensor
    velocity_kms: Tensor
    temperature_k: Tensor
    t0_k: Tensor
    redshift: Tensor
    pixel_kms: Tensor
    flow: Tensor
    """The Hubble flow across a comoving length, over the store's."""
    stored: Tensor
    """True where nothing was varied."""


def decompose(rows: Batch) -> Batch:
    """Each sightline's power law T = T₀ ρ^slope, and its fields with that law taken out."""
    # Particle simulations leave some pixels empty.
    log_temperature = rows["temperature"].float().clamp(min=100).log()
    log_tau = rows["tau_real"].float().clamp(min=1e-20).log()
    if "density" in rows:
        log_density = rows["density"].float().log()
    else:  # As ionisation equilibrium has it, with the usual share of the volume below the mean.
        log_density = (log_tau - RECOMBINATION_INDEX * log_temperature) / 2
        log_density -= log_density.quantile(0.8, dim=1, keepdim=True)
    log_density = log_density.clamp(*LOG_DENSITIES)
    # The law holds near the mean density.
    weight = torch.softmax(-0.5 * log_density.square(), dim=1)

    def mean(values: Tensor) -> Tensor:
        return (weight * values).sum(1, keepdim=True)

    centred = log_density - mean(log_density)
    slope = mean(centred * log_temperature) / mean(centred.square()).clamp(min=1e-6)
    log_t0 = mean(log_temperature) - slope * mean(log_density)
    scatter = log_temperature - log_t0 - slope * log_density
    opacity = log_tau - 2 * log_density - RECOMBINATION_INDEX * log_temperature
    fields = torch.stack([log_density, rows["velocity"].float(), scatter, opacity], dim=1)
    return {"fields": fields, "t0_k": log_t0.exp(), "slope": slope}


def vary(examples: Batch, draws: Draws, length: int, redshift: float, pixel_kms: float, kept: Kept) -> Gas:
    """A stretch of `length` pixels from each of `decompose`'s examples, taken to be periodic."""
    dice = Dice(draws, "gas")
    log_density, velocity, scatter, opacity = _crop(examples["fields"], dice, length)
    kind = dice.uniform()
    stored, freedom = kind < kept.structure * kept.all_else, (kind >= kept.structure).float()

    new_redshift = (dice.log_uniform(*(1 + z for z in grid.REDSHIFTS)) - 1).masked_fill(stored, redshift)
    earlier = (1 + new_redshift) / (1 + redshift)
    flow = earlier**FLOW_INDEX
    # Structure is nearly self-similar, so shrinking it stands for more power on small scales.
    new_pixel_kms = pixel_kms * flow * (earlier**-0.2 * dice.peaked(0.6, 1.1)) ** freedom
    contrast = earlier**-0.45 * dice.peaked(0.7, 1.25) ** freedom
    infall = earlier**-0.5 * dice.peaked(0.5, 1.3) ** freedom
    velocity = velocity * (infall * new_pixel_kms / pixel_kms)
    # The longer gas has been hot, the farther pressure has spread it.
    density, velocity, surroundings, chance = _restructure(
        log_density * contrast, velocity, new_pixel_kms, freedom, earlier**-0.6, draws
    )
    # T₀ belongs to the mean density, which must stay the mean. Rare peaks would make that a noisy measure.
    bulk = [field[:, ::4].clamp(max=10).mean(1, keepdim=True) for field in (log_density.exp(), density)]
    # As time goes on, more of the mass drains into those peaks.
    log_density = density.mul_(bulk[0] / bulk[1] * earlier ** (0.22 * freedom)).log_()

    t0_k = torch.where(stored, examples["t0_k"], dice.peaked(math.log(4_000), math.log(42_000)).exp())
    # Long after reionization γ is near 1.6. Soon after, it is lower, and voids have yet to cool.
    slope = torch.where(stored, examples["slope"], 0.66 - 0.66 * dice.uniform() * dice.uniform() ** 1.5)
    floor = (dice.uniform(-0.6, 0.3) + 0.6 * earlier.log()).clamp(0, 0.5) * freedom
    heat = (log_density * slope).addcmul_(scatter, dice.uniform(0.2, 1.5).masked_fill(stored, 1)).exp_()
    temperature = heat.mul_(t0_k * (1 - floor)).add_(t0_k * floor)
    shocked = chance.mul_(0.7).exp_().mul_(surroundings).mul_(freedom / dice.log_uniform(10, 100)).sub_(1)
    temperature.add_(shocked.clamp_(0, 10), alpha=30_000)

    # The ionising background varies too.
    opacity = slow_wave(draws, "background", length, 4).mul_(dice.uniform(0, 0.2) * freedom).add_(opacity)
    tau = opacity.add_(log_density, alpha=2).add_(temperature.log(), alpha=RECOMBINATION_INDEX).exp_()
    return Gas(tau, velocity, temperature, t0_k, new_redshift, new_pixel_kms, flow, stored)


def _crop(fields: Tensor, dice: Dice, length: int) -> tuple[Tensor, ...]:
    """From a random start, in a random direction."""
    pixels = fields.shape[2]
    direction = 2.0 * dice.chance(0.5) - 1
    steps = direction * torch.arange(length, device=fields.device)
    index = grid.wrapped(dice.uniform(0, pixels).floor() + steps, pixels)
    log_density, velocity, *rest = fields.gather(2, index[:, None].expand(-1, fields.shape[1], -1)).unbind(1)
    return log_density, velocity * direction, *rest


def _restructure(
    log_density: Tensor, velocity: Tensor, pixel_kms: Tensor, freedom: Tensor, reach: Tensor, draws: Draws
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Density, velocity, the density of the surroundings, and a Gaussian field that is unrelated to them."""
    dice = Dice(draws, "structure")
    length = log_density.shape[1]
    radians = grid.frequencies(length, log_density.device)
    k = radians / pixel_kms

    # Small clumps and the flows that feed them, which the Zel'dovich approximation lacks.
    waves = max(2, len(radians) // 2)
    shape = grid.gaussian(k[:, :waves], dice.uniform(12, 26) * reach)
    shape *= length / 2 / shape.norm(dim=1, keepdim=True)
    clumps, chance = (torch.view_as_complex(draws.normal("clumps", 2, waves, 2)) * shape[:, None]).unbind(1)
    clumps = clumps * (dice.peaked(0, 0.8) * freedom)
    feeding = clumps * (0.25j * k[:, :waves] / (k[:, :waves].square() + 0.01**2))
    stirring = chance * (1j * dice.uniform(0, 4) * freedom)

    # Pressure rounds the peaks, drives gas out of them, and spreads their mass, with its momentum.
    pressure = reach * freedom
    rounding, spreading = (most_kms * dice.uniform() ** 2 * pressure / pixel_kms for most_kms in (14, 12))
    rounded = torch.fft.rfft(log_density) * _diffusion(radians, rounding)
    gradient = rounded[:, :waves] * (1j * k[:, :waves] * grid.gaussian(k[:, :waves], OUTFLOW_SCALE_KMS))
    outflow = gradient * -(dice.peaked(0, OUTFLOW_KMS) * pressure).square()
    velocity = velocity + grid.real_field(feeding + stirring + outflow, length)
    rounded[:, :waves] += clumps
    density = grid.real_field(rounded, length).clamp_(*LOG_DENSITIES).exp_()
    mass, momentum = torch.fft.rfft(density), torch.fft.rfft(density * velocity)
    spread = _diffusion(radians, spreading)
    density = torch.fft.irfft(mass * spread, length).clamp_(min=1e-3)
    velocity = torch.fft.irfft(momentum * spread, length).div_(density)
    surroundings = torch.fft.irfft(mass * grid.gaussian(k, SHOCK_KMS), length)
    return density, velocity, surroundings, grid.real_field(chance, length)


def _diffusion(radians: Tensor, sigma_pixels: Tensor) -> Tensor:
    """The transform of the grid's own Gaussian, which stays positive however narrow it is."""
    return grid.gaussian(2 * (radians / 2).sin(), sigma_pixels)
