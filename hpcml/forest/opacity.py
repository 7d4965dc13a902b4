"""Scaling the optical depth to a mean flux, as the strength of the ionising background would."""

import math

from scipy.optimize import brentq
from torch import Tensor

from hpcml.errors import InputError


def opacity_for(mean_flux: float, tau: Tensor) -> float:
    """The one factor on all of `tau` that gives this mean flux."""

    def excess(log_factor: float) -> float:
        return float((tau * -math.exp(log_factor)).exp().mean()) - mean_flux

    if not excess(-40) > 0 > excess(40):
        raise InputError(f"no scaling of this optical depth gives a mean flux of {mean_flux}")
    return math.exp(brentq(excess, -40, 40, xtol=1e-7))
