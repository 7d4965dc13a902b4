"""`sources=varied`: rows from many imagined codes, so that a model cannot learn the habits of one."""

from functools import cache

import numpy as np
import torch

from hpcml.reionization import bands
from hpcml.reionization.simulator import cosmology, halos
from hpcml.reionization.simulator.density import Box
from hpcml.reionization.simulator.fronts import BUDGETS, neutral_snapshots
from hpcml.reionization.simulator.light_cone import neutral_brightness_k, slice_redshifts
from hpcml.reionization.simulator.matter import Matter
from hpcml.reionization.simulator.priors import History, Physics, Pipeline, draw_finished
from hpcml.reionization.simulator.spectrum import PowerSpectrum

_REDSHIFTS = bands.redshift(bands.CENTRES_MHZ).tolist()
_estimator = cache(PowerSpectrum)


def simulate_field(box: Box, physics: Physics, rows: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Rows that share a density field and its physics, each with its own history and pipeline."""
    matter = Matter(box, physics, rng)
    halo_photons = halos.mass_fractions(np.array(_REDSHIFTS)) @ physics.efficiency()
    halo_rate = np.log(halo_photons[2] / halo_photons[0]) / 2
    histories = [History.draw(rng, halo_rate, physics.scheme) for _ in range(rows)]
    pipelines = [Pipeline.draw(rng) for _ in range(rows)]
    shared_planes = rng.integers(box.cells, size=rows)

    power, neutral_fraction = np.empty((rows, *bands.SHAPE)), np.empty((rows, len(_REDSHIFTS)))
    parameters = np.tile(physics.sources, (rows, 1))
    for index in range(len(_REDSHIFTS)):
        band = Band(matter, index, rng)
        for row, (history, pipeline) in enumerate(zip(histories, pipelines, strict=True)):
            plane = shared_planes[row] + rng.integers(
                box.cells // 16 if pipeline.bands_aligned else box.cells
            )
            power[row, index], neutral_fraction[row, index] = band.observe(history, pipeline, plane, row % 2)
        if index == 1:
            # The history is drawn, so the escape fraction is whatever it must be to give that history.
            budgets = band.budget(neutral_fraction[:, index])
            parameters[:, physics.sources._fields.index("log10_f_escape")] += np.log10(
                budgets / halo_photons[1]
            )
    finished = draw_finished(rng, rows)
    power[finished] = neutral_fraction[finished] = 0
    arrays = {"power": power, "neutral_fraction": neutral_fraction, "parameters": parameters}
    return {name: array.astype(np.float32) for name, array in arrays.items()}


class Band:
    """The box at one band's redshift, at every stage of its ionisation."""

    def __init__(self, matter: Matter, index: int, rng: np.random.Generator) -> None:
        physics, redshift = matter.physics, _REDSHIFTS[index]
        self.box, self.index = matter.box, index
        self.snapshots = neutral_snapshots(matter, redshift, rng)
        self.shielded = physics.residual * matter.gas(redshift).clip(max=10)
        self.brightness_k = [
            float(neutral_brightness_k(redshift)) * matter.gas_in_redshift_space(redshift, axis)
            for axis in (0, 1)
        ]
        by_volume, shielded = [], self.shielded[::2]  # Half the planes give the mean well enough.
        for snapshot in self.snapshots[:, ::2]:
            by_mass = snapshot + shielded * (1 - snapshot)
            # The ionised part of a cell is its denser part, so it fills less than its share of the volume.
            by_volume.append(1 - np.mean((1 - by_mass) / (1 + physics.inside_out * by_mass)))
        self.neutral_fractions = np.array(by_volume, dtype=np.float64)

    def budget(self, neutral_fraction: np.ndarray) -> np.ndarray:
        """The photons a baryon that leave this x_HI."""
        return np.interp(-neutral_fraction, -self.neutral_fractions, BUDGETS)

    def observe(
        self, history: History, pipeline: Pipeline, plane: int, axis: int
    ) -> tuple[np.ndarray, float]:
        """The power and the mean x_HI of a light cone centred on a plane of axis 0 or 1."""
        cells, cell_mpc = self.box.cells, self.box.cell_mpc
        slices = round(_slices(cell_mpc)[self.index] * pipeline.depth_ratio)
        time = self.index - 1.5 + (np.arange(slices) + 0.5) / slices
        wanted = history.neutral_fraction(time).clip(self.neutral_fractions[-1], 1)

        estimate, views = _estimator(slices, cells, cell_mpc, pipeline.window), []
        for view in range(pipeline.views):
            planes = (plane + view // 2 * cells // 2 + np.arange(slices) - slices // 2) % cells
            views.append(
                estimate(torch.from_numpy(self.light_cone(wanted, planes, (axis + view) % 2))).numpy()
            )

        k2_cells = (bands.K_CENTRES_H_MPC * cosmology.HUBBLE * cell_mpc) ** 2
        along, across = pipeline.blur_cells2
        response = pipeline.gains[self.index] * np.exp(-along * k2_cells[:, None] - across * k2_cells)
        return response * np.mean(views, axis=0), wanted.mean()

    def light_cone(self, neutral_fraction: np.ndarray, planes: np.ndarray, axis: int) -> np.ndarray:
        """δT_b in kelvin, each slice between the two snapshots about its x_HI."""
        level = np.interp(-neutral_fraction, -self.neutral_fractions, np.arange(len(BUDGETS)))
        snapshots, below = (
            self.snapshots.swapaxes(1, 1 + axis),
            np.minimum(level, len(BUDGETS) - 2).astype(int),
        )
        before, cone = snapshots[below, planes], snapshots[below + 1, planes]
        cone -= before
        cone *= (level - below).astype(np.float32)[:, None, None]
        cone += before
        cone += self.shielded.swapaxes(0, axis)[planes] * (1 - cone)
        cone *= self.brightness_k[axis].swapaxes(0, axis)[planes]
        return cone


@cache
def _slices(cell_mpc: float) -> list[int]:
    return [len(redshifts) for redshifts in slice_redshifts(cell_mpc)]
