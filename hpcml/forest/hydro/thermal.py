"""Heating and cooling of hydrogen and helium, in equilibrium with a uniform ultraviolet background.

Rates are the usual fits for primordial gas, in cgs units.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from hpcml.forest.hydro.euler import compiled

REIONIZED_K = 20_000
"""What the front that ionises hydrogen leaves behind."""
COLDEST_K = 20
HYDROGEN_CM3 = 1.9e-7
"""Its mean density today."""
_HELIUM = 0.079
"""Atoms for each of hydrogen."""
_BOLTZMANN, _EV = 1.381e-16, 1.602e-12
_COMPTON_RATE = 1.4e-20
"""Of cooling against the microwave background, today."""
_HI_EV, _HEI_EV, _HEII_EV = 4, 7, 19
"""The heat that each ionisation leaves."""
_LOG_COLDEST, _PER_LOG, _ENTRIES = 4, 50, 750
"""The table of rates runs from 55 K to 1.8 × 10⁸ K."""
_MOST_COOLING, _MOST_SUBSTEPS = f32(0.1), 50
"""Dense gas cools far faster than a step, so it takes substeps that each lose about this share."""


class _Atom(NamedTuple):
    """One with a single electron."""

    charge: int
    photoionisation: float
    collisions: float

    @property
    def binding_k(self) -> float:
        return 157_809 * self.charge**2

    def recombining(self, kelvin: np.ndarray) -> np.ndarray:
        return 4.2e-13 * self.charge**2.4 * (kelvin / 1e4) ** -0.7 / (1 + (kelvin / 1e6) ** 0.7)

    def ionising(self, kelvin: np.ndarray) -> np.ndarray:
        """By collisions."""
        return self.collisions * np.sqrt(kelvin) * np.exp(-self.binding_k / kelvin) * _damping(kelvin)


_HI, _HEII = _Atom(1, 8e-13, 5.85e-11), _Atom(2, 4e-15, 5.68e-12)


class History(NamedTuple):
    reionization_redshift: float
    heating: float
    """A factor on the heat from photoionisation."""
    helium_heat_k: float
    """What the second ionisation of helium adds to all gas, whatever its density."""

    def step(
        self, density: np.ndarray, temperature_k: np.ndarray, before: float, after: float, seconds: float
    ) -> None:
        """Change the temperature in place, from one redshift to the next."""
        if after < self.reionization_redshift:
            if before >= self.reionization_redshift:
                np.maximum(temperature_k, REIONIZED_K, out=temperature_k)
                return
            redshift = (before + after) / 2
            added_k = self.helium_heat_k * (_helium_ionised(after) - _helium_ionised(before))
            hydrogen_cm3, compton = HYDROGEN_CM3 * (1 + redshift) ** 3, _COMPTON_RATE * (1 + redshift) ** 4
            scalars = f32(hydrogen_cm3), f32(seconds), f32(compton * seconds), f32(added_k)
            _heat(density.reshape(-1), temperature_k.reshape(-1), _rates(redshift, self.heating), *scalars)
        np.maximum(temperature_k, COLDEST_K, out=temperature_k)


def neutral_hydrogen(density: np.ndarray, temperature_k: np.ndarray, redshift: float) -> np.ndarray:
    """Its density, over the mean density of all hydrogen."""
    electrons_cm3 = density * (HYDROGEN_CM3 * (1 + redshift) ** 3 * _electrons(redshift))
    recombining = _HI.recombining(temperature_k) * electrons_cm3
    ionising = _HI.photoionisation + _HI.ionising(temperature_k) * electrons_cm3
    return density * recombining / (recombining + ionising)


def _damping(kelvin: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.sqrt(kelvin / 1e5))


def _electrons(redshift: float) -> float:
    """For each atom of hydrogen."""
    return 1 + _HELIUM * (1 + _helium_ionised(redshift))


def _helium_ionised(redshift: float) -> float:
    """The share that has lost both electrons, which most does between z = 3.9 and 2.8."""
    return (1 + math.erf((3.35 - redshift) / 0.5)) / 2


def _rates(redshift: float, heating: float) -> np.ndarray:
    """For each temperature: K/s of heating and 1/s of cooling for an atom in each cm³, then two lines' terms.

    The lines of H I, or of He II, cool at `a n² / (1 + b n)`: the second term is where atoms stay bound.
    """
    kelvin = np.exp(_LOG_COLDEST + (np.arange(_ENTRIES) + 0.5) / _PER_LOG)
    twice, electrons = _helium_ionised(redshift), _electrons(redshift)
    capacity = 1.5 * _BOLTZMANN * (1 + _HELIUM + electrons)
    hii, heiii = _HI.recombining(kelvin), _HEII.recombining(kelvin)
    heat = heating * _EV * (hii * _HI_EV + _HELIUM * (twice * heiii * _HEII_EV + (1 - twice) * hii * _HEI_EV))
    recombination = 0.8 * _BOLTZMANN * kelvin * (hii + _HELIUM * twice * heiii)
    free_free = 1.85e-27 * np.sqrt(kelvin) * (1 + _HELIUM * (1 + 3 * twice))
    per_energy = electrons / (capacity * kelvin)
    columns = [heat * electrons / capacity, (recombination + free_free) * per_energy]

    for atom, share, strength in (_HI, 1, 7.5e-19), (_HEII, _HELIUM, 5.54e-17 * kelvin**-0.397):
        ionising, recombining = atom.ionising(kelvin), atom.recombining(kelvin)
        lines = strength * np.exp(-0.75 * atom.binding_k / kelvin) * _damping(kelvin)
        lost, bound = lines + _BOLTZMANN * atom.binding_k * ionising, electrons / atom.photoionisation
        columns += [share * lost * recombining * bound * per_energy, (ionising + recombining) * bound]
    return np.stack(columns, axis=1).astype(f32)


@compiled
def _heat(
    density: np.ndarray,
    temperature_k: np.ndarray,
    rates: np.ndarray,
    hydrogen_cm3: f32,
    seconds: f32,
    compton: f32,
    added_k: f32,
) -> None:
    one = f32(1)
    for cell in range(len(density)):
        n, kelvin, left = density[cell] * hydrogen_cm3, temperature_k[cell], seconds
        while left > 0:
            row = min(max(int((math.log(kelvin) - _LOG_COLDEST) * _PER_LOG), 0), _ENTRIES - 1)
            lines = rates[row, 2] / (one + n * rates[row, 3]) + rates[row, 4] / (one + n * rates[row, 5])
            cooling = n * (rates[row, 1] + n * lines)
            step = min(left, max(_MOST_COOLING / cooling, seconds / f32(_MOST_SUBSTEPS)))
            kelvin = (kelvin + rates[row, 0] * n * step) / (one + cooling * step)
            left -= step
        temperature_k[cell] = (kelvin + added_k) / (one + compton)
