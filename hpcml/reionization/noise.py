"""SKA-Low's thermal noise in a power spectrum, by fits to the challenge's figures for a 4° field.

A measurement is signal + mean noise + scatter. The mean noise, or floor, does not depend on k∥.
"""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.reionization import bands

Noise = Literal["none", "ska-100h", "ska-1000h", "ska"]

NAMED_LEVELS = {"none": 0.0, "ska-100h": 1.0, "ska-1000h": 0.1}
"""The floor as a multiple of that for 100 hours. It falls as 1 / time."""
LEVELS = {name: (level, level) for name, level in NAMED_LEVELS.items()} | {"ska": (0.085, 1.18)}
"""The lowest and highest in training. `ska` goes a little past 100 and 1000 h, to hold at both."""

# The fits are in frequency and k⊥ relative to the middle band and to 0.25 h/Mpc.
_FREQUENCY = bands.CENTRES_MHZ[:, None] / bands.CENTRES_MHZ[1]
_K = bands.K_CENTRES_H_MPC / 0.25

# A sky temperature that falls with frequency, times a cubic in the log of the baseline length.
FLOOR_100H = _FREQUENCY**-1.757 * np.exp(
    np.polyval([0.5588, 1.2031, 1.1499, -2.8347], np.log(_K * _FREQUENCY**-1.225))
)
"""In K² (Mpc/h)³, by (band, k⊥)."""

# One over the root of the number of modes in a ring. The innermost ring has fewer than its area suggests.
FRACTIONAL_ERROR = 0.0543 * _FREQUENCY**0.304 / np.sqrt(_K) * np.where(_K < 0.3, 1.187, 1)
"""The standard deviation of a cell over its total power, by (band, k⊥)."""

ROW_CORRELATION = 0.31
"""Between neighbours in k∥, which the Hann window mixes."""
FLOOR_UNCERTAINTY = 0.02
"""The fit misses the true floor by about this fraction, so a model must not rely on it more closely."""

# The weights of a two-term moving average with unit variance and that correlation.
_MIXING_ANGLE = math.asin(2 * ROW_CORRELATION) / 2


def middle_level(noise: Noise) -> float:
    return math.sqrt(math.prod(LEVELS[noise]))


def draw_level(noise: Noise, hours: float | None, draws: Draws) -> Tensor:
    """Shape (N, 1, 1, 1), uniform in the logarithm."""
    low, high = (100 / hours,) * 2 if hours else LEVELS[noise]
    return low * (high / low) ** draws.uniform("noise level", 1, 1, 1)


def scatter(signal: Tensor, floor: Tensor, fractional_error: Tensor, draws: Draws) -> Tensor:
    """What noise adds to spectra (N, bands, k∥, k⊥) less the floor. The others are (N, bands, 1, k⊥)."""
    _, spectra, rows, columns = signal.shape
    normal = draws.normal("noise", spectra, rows + 2, columns)
    by_cell = torch.add(
        math.cos(_MIXING_ANGLE) * normal[:, :, :rows], normal[:, :, 1:-1], alpha=math.sin(_MIXING_ANGLE)
    )
    # The variance goes as (signal + floor)². Its signal² term is sample variance, which a simulation has.
    deviation = fractional_error * (floor * (floor + 2 * signal)).sqrt()
    # Given one fixed variance, a network reads roughness as signal, and is far off on any smoother spectrum.
    # So each spectrum has between none and twice the challenge's variance.
    gain = (2 * draws.uniform("noise variance", 1, 1, 1)).sqrt()
    return gain * torch.addcmul(FLOOR_UNCERTAINTY * floor * normal[:, :, -1:], deviation, by_cell)
