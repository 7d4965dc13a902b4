"""Patches that are hotter or cooler than the gas around them."""

import torch

from hpcml.engine.draws import Draws
from hpcml.forest.general.dice import Dice
from hpcml.forest.general.gas import Gas
from hpcml.forest.simulation import RECOMBINATION_INDEX

MOST_PATCHES = 2
WIDTHS_KMS = (1_200, 9_000)
"""About 11 to 85 Mpc/h. Narrow ones are commoner: they often go unseen, and the intervals must allow that."""
HOTTEST_K = 70_000
_GRAIN = 8
"""Patches are laid out in runs of this many pixels, which is cheaper."""


def heat(gas: Gas, draws: Draws) -> Gas:
    """Either a patch has one temperature throughout, as in the paper, or it keeps its dependence on density.

    Real gas gets more ionised as it is heated, and the paper's does not. Both are here.
    """
    dice, each = Dice(draws, "heating"), Dice(draws, "patches", (MOST_PATCHES,))
    length = gas.tau_real.shape[1]
    span_kms = length * gas.pixel_kms
    # A patch that filled a short sightline would be its background.
    width = (each.log_uniform(*WIDTHS_KMS) / span_kms).clamp(max=0.35)
    present = each.chance(0.65) & dice.chance(torch.where(gas.stored, 0.9, 0.55))

    hot = (HOTTEST_K / gas.t0_k).clamp(min=2).log().lerp(torch.full_like(width, 0.25), each.uniform()).exp()
    factor = torch.where(each.chance(0.15), each.uniform(0.35, 0.75), hot)
    factor = torch.where(dice.chance(0.5), factor[:, :1], factor)

    position = torch.arange(0, length, _GRAIN, device=width.device) / length
    inside = ((position - each.uniform()[..., None]) % 1 < width[..., None]) & present[..., None]
    factors = (inside * factor[..., None]).amax(1).repeat_interleave(_GRAIN, dim=1)[:, :length]

    isothermal = dice.chance(torch.where(gas.stored, 0.85, 0.5)).float()
    patch = gas.temperature_k.lerp(gas.t0_k, isothermal).mul_(factors)
    temperature = gas.temperature_k.lerp(patch, factors.sign())
    ionisation = RECOMBINATION_INDEX * dice.chance(torch.where(gas.stored, 0.2, 0.65))
    tau = (temperature / gas.temperature_k).log_().mul_(ionisation).exp_().mul_(gas.tau_real)
    return gas._replace(tau_real=tau, temperature_k=temperature)
