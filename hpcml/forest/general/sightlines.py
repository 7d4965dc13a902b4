"""Examples from a store: varied for training, or as they are stored."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.engine.task import Batch
from hpcml.forest.forward import optical_depth
from hpcml.forest.general import gas, grid, heating, instrument
from hpcml.forest.general.dice import Dice
from hpcml.forest.general.regridding import Regridding
from hpcml.forest.opacity import opacity_for
from hpcml.forest.options import MAX_TEMPERATURE_K, SMOOTHING_MPC_H

CROP_PIXELS = 1920
"""Of the network's: about 180 Mpc/h."""
HOT_FACTOR = 1.4
"""Gas counts as hot where its smoothed temperature is this many times what it would be with no patch."""


@dataclass(frozen=True)
class Sightlines:
    """A store's geometry.

    Its examples hold the network's input and, at the network's points, the smoothed temperature `y`, whether
    that is `hot`, and whether the point is `scored`. `t0_k` is that of the gas outside any patch.
    """

    pixels: int
    pixel_kms: float
    box_mpc_h: float
    redshift: float

    def varied(self, examples: Batch, draws: Draws, kept: gas.Kept) -> Batch:
        """From what `gas.decompose` gives."""
        # A power of two is much the fastest to transform.
        length = min(self.pixels, 2 ** round(math.log2(CROP_PIXELS * grid.GRID_KMS / self.pixel_kms)))
        pixels = min(CROP_PIXELS, grid.whole_cells(length * self.pixel_kms / grid.GRID_KMS))
        unheated = gas.vary(examples, draws, length, self.redshift, self.pixel_kms, kept)
        heated = heating.heat(unheated, draws)

        # The forward model has one pixel size, so each example's velocities are scaled to suit it.
        scale = self.pixel_kms / heated.pixel_kms
        temperature = heated.temperature_k.clamp(max=MAX_TEMPERATURE_K).mul_(scale.square())
        tau = optical_depth(
            heated.tau_real, heated.velocity_kms * scale, temperature, self.pixel_kms, 2 * MAX_TEMPERATURE_K
        )
        flux = tau.mul_(-_opacity(tau, heated, draws)).clamp_(min=-30).exp_()
        batch = instrument.observe(flux, heated.pixel_kms, draws, pixels)

        positions = grid.points(pixels, flux.device) * (grid.GRID_KMS / heated.pixel_kms)
        y, background = (
            self._smoothed(one.temperature_k, positions, heated.flow * scale) for one in (heated, unheated)
        )
        return batch | {
            "redshift": heated.redshift,
            "y": y,
            "hot": y > HOT_FACTOR * background,
            "scored": batch.pop("inside")[:, grid.STEP // 2 :: grid.STEP],
            "t0_k": heated.t0_k,
        }

    def stored(
        self, rows: Batch, draws: Draws, temperature_factor: float, mean_flux: float | None, snr: float | None
    ) -> Batch:
        """Whole periodic sightlines, by the same path as a user's flux."""
        temperature = rows["temperature"].float() * temperature_factor
        tau = optical_depth(rows["tau_real"], rows["velocity"], temperature, self.pixel_kms)
        flux = (-tau * (opacity_for(mean_flux, tau) if mean_flux else 1)).exp()
        grid.check_mean_flux(float(flux.mean()), remedy=": give task.mean_flux")
        noise = torch.full_like(flux, 1 / snr if snr else 0)
        flux += noise * draws.normal("pixel noise", self.pixels)

        regridding = Regridding(self.pixels, self.pixel_kms, periodic=True)
        batch = regridding.inputs(flux, noise, torch.ones_like(flux, dtype=torch.bool), self.redshift)
        positions = regridding.point_positions(flux.device).expand(len(flux), -1)
        y = self._smoothed(temperature, positions, 1.0)
        return batch | {
            "y": y,
            "hot": torch.zeros_like(y, dtype=torch.bool),
            "scored": (positions >= 0) & (positions < self.pixels),
            "t0_k": gas.decompose(rows)["t0_k"] * temperature_factor,
        }

    def _smoothed(self, temperature_k: Tensor, positions: Tensor, stretch: Tensor | float) -> Tensor:
        length = temperature_k.shape[1]
        sigma = SMOOTHING_MPC_H * self.pixels / self.box_mpc_h
        points = min(length, 2 ** math.ceil(math.log2(max(4 * length / sigma, 16))))
        k = grid.frequencies(length, temperature_k.device)[: points // 2 + 1]
        transform = torch.fft.rfft(temperature_k)[:, : len(k)] * grid.gaussian(k, sigma * stretch)
        return grid.sample_spectrum(transform, length, positions, points)


def _opacity(tau: Tensor, varied: gas.Gas, draws: Draws) -> Tensor:
    """A factor on τ. Half the mean fluxes are near the observed one, and half, as in simulations, are not."""
    dice = Dice(draws, "opacity")
    observed = grid.effective_depth(varied.redshift) * dice.peaked(-0.6, 0.6).exp()
    most, least = (-math.log(flux) for flux in grid.MEAN_FLUXES)
    any_other = dice.peaked(math.log(least), math.log(most) + 0.3).exp()
    wanted = torch.where(dice.chance(0.5), observed, any_other).clamp(least, most)
    some = tau[:, ::8]
    factor = wanted / some.sqrt().mean(1, keepdim=True).square().clamp(min=1e-30)
    for _ in range(2):  # The effective optical depth goes about as the 0.6th power of the factor.
        found = -(some * -factor).clamp_(min=-30).exp_().mean(1, keepdim=True).log()
        factor = factor * (wanted / found.clamp(min=1e-3)) ** 1.5
    return factor.masked_fill(varied.stored, 1)
