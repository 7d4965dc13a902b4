"""A periodic box of gas and dark matter, from linear waves to a given redshift.

It works in supercomoving variables, in which the gas obeys the equations of a static universe: lengths are
comoving Mpc/h, velocities are a times the peculiar km/s, and time runs as dt/a².
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32
from scipy import fft

from hpcml.forest import cosmology
from hpcml.forest.hydro import euler, gravity
from hpcml.forest.hydro.euler import DENSITY, PRESSURE, VELOCITIES
from hpcml.forest.hydro.thermal import History

FIRST_REDSHIFT = 49
_FIRST_K = 50
_GAS_SHARE = cosmology.OMEGA_BARYON / cosmology.OMEGA_MATTER
_KELVIN_PER_KMS2 = 72.7
"""μ m_p / k, for ionised gas."""
_SECONDS = 3.086e19 / cosmology.HUBBLE
"""In one Mpc/h over km/s."""
_COURANT, _LONGEST_STEP = 0.8, 0.025
"""The second is in ln a."""
_FIXED_MODES = 2.1
"""Waves up to this many to a box have just their mean power, so that one small box is typical."""


class Snapshot(NamedTuple):
    density: np.ndarray
    """Over the mean, (N, N, N)."""
    temperature_k: np.ndarray
    velocity_kms: np.ndarray
    """(3, N, N, N)."""


class Box:
    """Has one particle of dark matter for each cell."""

    def __init__(self, contrast: np.ndarray, side_mpc_h: float, history: History) -> None:
        """`contrast` is the linear one at FIRST_REDSHIFT, (N, N, N)."""
        self._cell_mpc_h, self._history = side_mpc_h / len(contrast), history
        self._a, self._last_step, self._steps = 1 / (1 + FIRST_REDSHIFT), 0.0, 0
        self._gas = gas = np.empty((5, *contrast.shape), f32)
        density = np.exp(contrast)
        gas[DENSITY] = density / density.mean(dtype=float)
        gas[PRESSURE] = gas[DENSITY] * (_FIRST_K / self._kelvin)

        k = gravity.wavenumbers(len(contrast))
        potential = fft.rfftn(contrast) / np.maximum(k[0] ** 2 + k[1] ** 2 + k[2] ** 2, 1e-12)
        # Particles start at the cells' corners, where a cloud responds evenly to a small move either way.
        at_corners = potential * np.exp(0.5j * (k[0] + k[1] + k[2]))
        speed = self._cell_mpc_h * self._a * cosmology.hubble_flow(FIRST_REDSHIFT)
        shifts = np.empty((*contrast.shape, 3), f32)
        for axis in range(3):
            gas[1 + axis] = speed * fft.irfftn(1j * k[axis] * potential, contrast.shape)
            shifts[..., axis] = fft.irfftn(1j * k[axis] * at_corners, contrast.shape)
        corners = np.moveaxis(np.indices(contrast.shape, f32), 0, 3) + f32(0.5)
        self._positions = (corners + shifts).reshape(-1, 3)
        self._velocities = (shifts * f32(speed)).reshape(-1, 3)

    @property
    def _kelvin(self) -> float:
        """The temperature of gas whose pressure equals its density."""
        return _KELVIN_PER_KMS2 / self._a**2

    def evolve(self, redshift: float) -> Snapshot:
        last_a, gas = 1 / (1 + redshift), self._gas
        while self._a < last_a * (1 - 1e-9):
            sound = math.sqrt(euler.GAMMA * (gas[PRESSURE] / gas[DENSITY]).max())
            fastest = float(np.abs(gas[VELOCITIES]).max()) + sound
            longest = min(_LONGEST_STEP * self._a, _COURANT * self._cell_mpc_h / fastest * _pace(self._a))
            self._step((last_a - self._a) / math.ceil((last_a - self._a) / longest))
        velocity = gas[VELOCITIES] + self._kick(self._last_step / 2)
        return Snapshot(gas[DENSITY].copy(), self._temperature_k(), velocity / f32(self._a))

    def _step(self, growth: float) -> None:
        """A leapfrog, whose closing half kick is joined to the next step's opening one."""
        gas, middle = self._gas, self._a + growth / 2
        step = growth / _pace(middle)
        kick = self._kick((self._last_step + step) / 2)
        gas[VELOCITIES] += kick
        gravity.kick_and_drift(self._positions, self._velocities, kick, f32(step / self._cell_mpc_h))
        for axis in (0, 1, 2) if self._steps % 2 else (2, 1, 0):
            euler.sweep(gas, axis, step / self._cell_mpc_h)

        before = 1 / self._a - 1
        self._a, self._last_step, self._steps = self._a + growth, step, self._steps + 1
        temperature_k = self._temperature_k()
        self._history.step(gas[DENSITY], temperature_k, before, 1 / self._a - 1, step * middle**2 * _SECONDS)
        gas[PRESSURE] = temperature_k * gas[DENSITY] / f32(self._kelvin)

    def _kick(self, duration: float) -> np.ndarray:
        density = gravity.deposit(self._positions, self._gas.shape[1])
        density *= f32(1 - _GAS_SHARE)
        density += f32(_GAS_SHARE) * self._gas[DENSITY]
        poisson = 1.5 * cosmology.OMEGA_MATTER * 100**2 * self._a
        return gravity.pull(density, poisson * self._cell_mpc_h * duration)

    def _temperature_k(self) -> np.ndarray:
        return self._gas[PRESSURE] / self._gas[DENSITY] * f32(self._kelvin)


def _pace(a: float) -> float:
    """The growth of a in one unit of supercomoving time."""
    return a**2 * cosmology.hubble_flow(1 / a - 1)


def linear_contrast(cells: int, side_mpc_h: float, rng: np.random.Generator) -> np.ndarray:
    x, y, z = gravity.wavenumbers(cells)
    radians = np.sqrt(x**2 + y**2 + z**2)
    waves = fft.rfftn(rng.standard_normal((cells,) * 3, f32), norm="ortho")
    longest = radians < _FIXED_MODES * math.tau / cells
    waves[longest] /= np.abs(waves[longest])
    cell_mpc_h, table = side_mpc_h / cells, np.geomspace(math.tau / cells, math.pi, 1000)
    power = cosmology.linear_power(table / cell_mpc_h, FIRST_REDSHIFT) / cell_mpc_h**3
    waves *= np.interp(radians, table, np.sqrt(power), right=0)
    waves[0, 0, 0] = 0
    return fft.irfftn(waves, (cells,) * 3, norm="ortho")
