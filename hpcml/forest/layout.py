"""Where the sightlines lie in the volume, and which of them form each split."""

import math
from dataclasses import dataclass

import numpy as np

PIXELS = 4096
BOX_MPC_H = 400.0
PIXEL_MPC_H = BOX_MPC_H / PIXELS
SPACING_MPC_H = BOX_MPC_H / 256
"""Between neighbouring sightlines."""
GAP_CELLS = 8
"""Sightlines of different splits are at least this many spacings apart."""
MIN_PLANES = 16


@dataclass(frozen=True)
class Layout:
    """Sightlines on a periodic grid, stored plane by plane.

    65,536 of them fill a cube. Fewer keep their spacing within a plane and leave planes out, so that
    neighbours are as correlated as ever and the gaps between splits cost no rows. More widen the volume.
    """

    sightlines: int

    @property
    def cells(self) -> int:
        """Grid points along each of the two axes across the sightlines."""
        return max(256, math.ceil(math.sqrt(self.sightlines)))

    @property
    def plane_rows(self) -> int:
        return min(self.cells, self.sightlines // MIN_PLANES)

    @property
    def planes(self) -> int:
        return math.ceil(self.sightlines / self.plane_rows)

    def positions(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The grid coordinates of these rows: of their planes, and within them."""
        plane, within = np.divmod(rows, self.plane_rows)
        return plane * self.cells // self.planes, within

    def splits(self) -> dict[str, np.ndarray]:
        """Three slabs, each followed by a gap. Test and validation have an eighth of the planes each."""
        held_out = self.planes // 8
        gap = math.ceil(GAP_CELLS / (self.cells // self.planes)) - 1
        # Training comes last, where a plane that is only partly filled matters least.
        slabs = {
            "train": (2 * (held_out + gap), self.planes - gap),
            "validation": (held_out + gap, 2 * held_out + gap),
            "test": (0, held_out),
        }
        rows = np.arange(self.sightlines)
        return {name: rows[a * self.plane_rows : b * self.plane_rows] for name, (a, b) in slabs.items()}
