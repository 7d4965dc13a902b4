"""The gas and galaxies of `sources=varied`: one random field, seen at any redshift. NumPy, in float32."""

from functools import cache

import numpy as np
from scipy import fft

from hpcml.reionization.simulator import cosmology, halos
from hpcml.reionization.simulator.density import Box
from hpcml.reionization.simulator.priors import Physics

_OVERDENSITIES = np.linspace(-2, 2, 201)
_COUNTED_MSUN = 3e10
"""Heavier halos are drawn one by one. Lighter ones are many to a cell, and only their variance is kept."""


class Matter:
    def __init__(self, box: Box, physics: Physics, rng: np.random.Generator) -> None:
        self.box, self.physics = box, physics
        modes = fft.rfftn(rng.standard_normal(box.shape, dtype=np.float32), norm="ortho")
        if physics.fixed_amplitudes:
            modes /= np.maximum(np.abs(modes), 1e-9)
        modes *= physics.sigma_8_ratio * _amplitudes(box)

        self.linear_today = fft.irfftn(modes, box.shape, norm="ortho")
        k_line = 2 * np.pi * fft.fftfreq(box.cells, box.cell_mpc).astype(np.float32)
        k2_line = k_line**2 * np.sinc(k_line * (physics.gradient_step_cells * box.cell_mpc / np.pi))
        k2 = np.maximum(wavenumbers_per_mpc(box), 1e-9) ** 2
        self._infall_response = k2_line[:, None, None] / k2, k2_line[:, None] / k2
        # The same at every redshift, so that a bright or clumpy cell stays so.
        self._source_noise, self._sink_noise = rng.standard_normal((2, *box.shape), dtype=np.float32)
        self._gas: dict[float, np.ndarray] = {}

    def gas(self, redshift: float) -> np.ndarray:
        """1 + δ, lognormal."""
        if redshift not in self._gas:
            self._gas[redshift] = self._on_grid(self._unsmoothed_gas(redshift))
        return self._gas[redshift]

    def gas_in_redshift_space(self, redshift: float, axis: int) -> np.ndarray:
        """(1 + δ) / (1 + dv/dr / H), looking along axis 0 or 1."""
        falling = self.gas(redshift) if self.physics.evolved_infall else self._on_grid(self._linear(redshift))
        infall = fft.irfftn(fft.rfftn(falling) * self._infall_response[axis], self.box.shape)
        infall *= self.physics.velocity_ratio
        return self.gas(redshift) / (1 - infall.clip(-self.physics.max_gradient, self.physics.max_gradient))

    def sinks(self, redshift: float) -> np.ndarray:
        """The photons that it takes to ionise each cell, over the mean."""
        clumps = self.physics.sink_scatter * self._sink_noise
        return _unit_mean(np.exp(self.physics.recombination_index * np.log(self.gas(redshift)) + clumps))

    def photons_per_baryon(self, redshift: float, overdensity: np.ndarray, radius_mpc: float) -> np.ndarray:
        """Expected in spheres of that radius and overdensity, over the mean."""
        table = _local_halos(redshift, radius_mpc) @ self.physics.efficiency()
        return _unit_mean(_look_up(table, self._nodes(overdensity)))

    def photons(self, redshift: float, rng: np.random.Generator) -> np.ndarray:
        """Made in each cell, over the mean."""
        efficiency, scatter = self.physics.efficiency(), self.physics.luminosity_scatter
        local, nodes = _local_halos(redshift, self.box.cell_radius_mpc), self._nodes(self._linear(redshift))
        gas = self._unsmoothed_gas(redshift)  # Halos fall together as the gas does.
        if not self.physics.discrete:
            return self._on_grid(_unit_mean(gas * _look_up(local @ efficiency, nodes)))

        # A halo's photons for each baryon of a mean cell.
        cell_msun = float(cosmology.sphere_mass_msun(self.box.cell_radius_mpc))
        output = efficiency * halos.MASSES_MSUN / cell_msun
        light = halos.MASSES_MSUN < _COUNTED_MSUN

        mean = gas * _look_up(local @ (efficiency * light), nodes)
        variance = gas * _look_up(local @ (efficiency * output * light) * np.exp(scatter**2), nodes)
        log_variance = np.log1p(variance / mean / mean)
        photons = mean * np.exp(np.sqrt(log_variance) * self._source_noise - log_variance / 2)

        # Heavy halos all cluster as their light does on average.
        abundance = local[:, ~light] * cell_msun / halos.MASSES_MSUN[~light]
        volumes = np.bincount(nodes.ravel(), gas.ravel(), len(_OVERDENSITIES))
        masses = np.repeat(np.flatnonzero(~light), rng.poisson(volumes @ abundance))
        outputs = output[masses] * rng.lognormal(-(scatter**2) / 2, scatter, len(masses))
        cumulative = np.cumsum(gas * _look_up(local @ (efficiency * ~light), nodes), dtype=np.float64)
        cells = cumulative.searchsorted(np.sort(rng.random(len(masses))) * cumulative[-1])
        photons += np.bincount(cells, rng.permutation(outputs), photons.size).reshape(photons.shape)
        return self._on_grid(_unit_mean(photons))

    def _unsmoothed_gas(self, redshift: float) -> np.ndarray:
        return _unit_mean(np.exp(self._linear(redshift)))

    def _on_grid(self, field: np.ndarray) -> np.ndarray:
        """With a share of each cell's contents given to its neighbours, as cloud-in-cell assignment does."""
        if share := self.physics.assignment_cells**2 / 2:
            for axis in range(field.ndim):
                field = share * (np.roll(field, 1, axis) + np.roll(field, -1, axis)) + (1 - 2 * share) * field
        return field

    def _linear(self, redshift: float) -> np.ndarray:
        return self.linear_today * float(cosmology.growth(redshift))

    def _nodes(self, overdensity: np.ndarray) -> np.ndarray:
        """The nearest of `_OVERDENSITIES` to what halos feel."""
        low, step = float(_OVERDENSITIES[0]), float(_OVERDENSITIES[1] - _OVERDENSITIES[0])
        position = overdensity * (self.physics.clustering / step) + (0.5 - low / step)
        return position.clip(0, len(_OVERDENSITIES) - 1).astype(np.intp)


@cache
def wavenumbers_per_mpc(box: Box) -> np.ndarray:
    return box.wavenumbers_per_mpc().astype(np.float32)


@cache
def _amplitudes(box: Box) -> np.ndarray:
    return np.sqrt(cosmology.linear_power_mpc3(box.wavenumbers_per_mpc()) / box.cell_mpc**3).astype(
        np.float32
    )


@cache
def _local_halos(redshift: float, radius_mpc: float) -> np.ndarray:
    return halos.conditional_mass_fractions(redshift, _OVERDENSITIES, radius_mpc)


def _look_up(table: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    # Near collapse the light halos of a region merge away, but their stars remain: so the table never falls.
    return np.maximum.accumulate(table).clip(1e-15).astype(np.float32).take(nodes)


def _unit_mean(field: np.ndarray) -> np.ndarray:
    return field / field.mean()
