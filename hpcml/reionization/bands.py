"""The frequency bands and wavenumber bins of the SKA Science Data Challenge 3b (SDC3b)."""

import numpy as np
from numpy.typing import ArrayLike

REST_FREQUENCY_MHZ = 1420.405752

EDGES_MHZ = ((151.0, 165.9), (166.0, 180.9), (181.0, 195.9))
CENTRES_MHZ = np.mean(EDGES_MHZ, axis=1)
NAMES = tuple(f"{low:g}-{high:g} MHz" for low, high in EDGES_MHZ)
KEYS = tuple(f"{low:g}mhz" for low, _ in EDGES_MHZ)
"""In the names of metrics."""

K_EDGES_H_MPC = np.linspace(0.025, 0.525, 11).round(3)
"""In h/Mpc, for k∥ and k⊥ alike."""
K_CENTRES_H_MPC = (K_EDGES_H_MPC[1:] + K_EDGES_H_MPC[:-1]) / 2

SHAPE = (len(EDGES_MHZ), len(K_CENTRES_H_MPC), len(K_CENTRES_H_MPC))
"""Of one observation: band, k∥, k⊥."""
POWER_UNIT = "K² (Mpc/h)³"


def redshift(frequency_mhz: ArrayLike) -> np.ndarray:
    return REST_FREQUENCY_MHZ / np.asarray(frequency_mhz) - 1


STORE_ATTRIBUTES = {
    "bands_mhz": [list(edges) for edges in EDGES_MHZ],
    "redshifts": redshift(CENTRES_MHZ).round(3).tolist(),
    "k_edges_h_mpc": K_EDGES_H_MPC.tolist(),
}
