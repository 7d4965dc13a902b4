"""The paper's grid. It trains a network for each cell."""

from itertools import product
from typing import Any, NamedTuple

REDSHIFTS = (3.0, 2.5)
SNRS = (None, 50, 20)
TEMPERATURES_K = (20_000, 30_000, 50_000)
WIDTHS_MPC_H = (25, 50, 66.67)


class Cell(NamedTuple):
    redshift: float
    snr: float | None
    """None for no noise."""
    temperature_k: float
    width_mpc_h: float

    @property
    def name(self) -> str:
        """Of its run."""
        patches = f"{self.temperature_k:g}k-{self.width_mpc_h:.0f}mpc"
        return f"{store_name(self.redshift)}-{patches}-snr{self.snr or 'inf'}"

    @property
    def task_keys(self) -> dict[str, Any]:
        return {
            "patch_temperature_k": self.temperature_k,
            "patch_width_mpc_h": self.width_mpc_h,
            "snr": self.snr,
        }

    @property
    def label(self) -> str:
        return f"{self.temperature_k:,} K, {self.width_mpc_h:.0f} Mpc/h, {noise_label(self.snr)}"


def store_name(redshift: float) -> str:
    return f"z{redshift:g}"


def noise_label(snr: float | None) -> str:
    return f"S/N {snr:g}" if snr else "no noise"


GRID = [Cell(*values) for values in product(REDSHIFTS, SNRS, TEMPERATURES_K, WIDTHS_MPC_H)]
"""In the order of the paper's tables."""
SMALL = [Cell(3.0, 20, 20_000, 25), Cell(3.0, 50, 30_000, 50), Cell(3.0, None, 50_000, 66.67)]
ACROSS = Cell(2.5, None, 50_000, 66.67)
"""The small scale's one cell of Tables 3 and 4."""
RANDOM_RELATION = Cell(3.0, 50, 30_000, 50)
"""Section 5.2.2 does not say which patches and noise it has, so it gets the middle ones."""
