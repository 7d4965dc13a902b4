"""The mocks' fitted coefficients.

They were chosen to match the mean flux of Becker et al. (2013) and, from z = 2 to 3, the flux power of
Walther et al. (2018). The one exception is T₀ at z = 3, which is the paper's.
"""

from typing import NamedTuple

import numpy as np


class Calibration(NamedTuple):
    mean_flux: float
    t0_k: float
    """Temperature at the mean density."""
    filter_h_mpc: float
    """Pressure damps the linear field by exp(−k²/k_F²); this is k_F."""
    environment_bias: float
    """Opacity grows as this power of the surrounding density, for clustering that Zel'dovich misses."""


WALL_MPC_H = 0.06
"""The Gaussian σ by which pressure thickens collapsed structures."""
ENVIRONMENT_MPC_H = 1.0
"""The Gaussian σ over which the surrounding density is taken."""

_BY_REDSHIFT = {
    2.0: Calibration(0.896, 7_800, 22, 0.85),
    2.5: Calibration(0.789, 11_600, 13, 0.12),
    3.0: Calibration(0.683, 11_600, 15, 0.05),
    3.5: Calibration(0.543, 11_600, 15, 0.05),
    4.0: Calibration(0.413, 11_600, 15, 0.05),
    4.5: Calibration(0.311, 11_600, 15, 0.05),
}


def calibration_at(redshift: float) -> Calibration:
    """Interpolated linearly between the fitted redshifts."""
    columns = np.array(list(_BY_REDSHIFT.values())).T
    return Calibration(*(float(np.interp(redshift, list(_BY_REDSHIFT), column)) for column in columns))
