"""The galaxies of Park et al. (2019): the ionising photons from a halo, and which models to simulate."""

from functools import cache
from typing import NamedTuple

import numpy as np

from hpcml.reionization import bands
from hpcml.reionization.simulator import halos

PHOTONS_PER_STELLAR_BARYON = 5000


class Sources(NamedTuple):
    """The stellar and escape fractions are power laws in halo mass about 10¹⁰ M☉, capped at 1."""

    log10_f_star: float
    alpha_star: float
    log10_f_escape: float
    alpha_escape: float
    log10_turnover_msun: float
    t_star: float
    """Star-formation time in Hubble times. It sets the heating, which is taken as complete, and any
    recombinations in 21cmFAST."""

    def efficiency(self, mass_msun: np.ndarray = halos.MASSES_MSUN) -> np.ndarray:
        """ζ(M): ionising photons that escape, for each baryon in a halo."""
        stellar = np.minimum(10**self.log10_f_star * (mass_msun / 1e10) ** self.alpha_star, 1)
        escape = np.minimum(10**self.log10_f_escape * (mass_msun / 1e10) ** self.alpha_escape, 1)
        # The usual cut at M_turn / 50 is not needed: the exponential is 10⁻²² there.
        occupied = np.exp(-(10**self.log10_turnover_msun) / mass_msun)
        return PHOTONS_PER_STELLAR_BARYON * stellar * escape * occupied


PRIOR_LOW = Sources(-3, -0.5, -3, -1, 8, 0)
PRIOR_HIGH = Sources(0, 1, 1, 0.5, 10, 1)

# Photons per baryon in the middle band. These limits make the labels spread as the paper's do.
PHOTON_BUDGET = (0.08, 1.5)


def draw_sources(rng: np.random.Generator) -> Sources:
    """Uniform over the part of the prior that is partly ionised in the bands, which most of it is not."""
    while True:
        sources = Sources(*rng.uniform(PRIOR_LOW, PRIOR_HIGH))
        if PHOTON_BUDGET[0] < _middle_band_halos() @ sources.efficiency() < PHOTON_BUDGET[1]:
            return sources


@cache
def _middle_band_halos() -> np.ndarray:
    return halos.mass_fractions(bands.redshift(bands.CENTRES_MHZ))[1]
