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
_HI_RATE, _HEII_RATE = 8e-13, 4e-15
"""Of photoionisation."""
_HI_EV, _HEI_EV, _HEII_EV = 4, 7, 19
"""The heat that each ionisation leaves."""
_LOG_COLDEST, _PER_LOG, _ENTRIES = 4, 50, 750
"""The table of rates runs from 55 K to 1.8 × 10⁸ K."""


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


def _helium_ionised(redshift: float) -> float:
    """The share that has lost both electrons, which most does between z = 3.9 and 2.8."""
    return (1 + math.erf((3.35 - redshift) / 0.5)) / 2


def _rates(redshift: float, heating: float) -> np.ndarray:
    """For each temperature: K/s of heating and 1/s of cooling for an atom in each cm³, then two lines' terms.

    The lines of H I, or of He II, cool at `a n² / (1 + b n)`: the second term is where atoms stay bound.
    """
    kelvin = np.exp(_LOG_COLDEST + (np.arange(_ENTRIES) + 0.5) / _PER_LOG)
    twice = _helium_ionised(redshift)
    electrons = 1 + _HELIUM * (1 + twice)
    capacity = 1.5 * _BOLTZMANN * (1 + _HELIUM + electrons)
    hii = 4.2e-13 * (kelvin / 1e4) ** -0.7 / (1 + (kelvin / 1e6) ** 0.7)
    heiii = 5.3 * hii
    heat = heating * _EV * (hii * _HI_EV + _HELIUM * (twice * heiii * _HEII_EV + (1 - twice) * hii * _HEI_EV))
    recombination = 0.8 * _BOLTZMANN * kelvin * (hii + _HELIUM * twice * heiii)
    free_free = 1.85e-27 * np.sqrt(kelvin) * (1 + _HELIUM * (1 + 3 * twice))
    per_energy = electrons / (capacity * kelvin)
    columns = [heat * electrons / capacity, (recombination + free_free) * per_energy]

    damping = 1 / (1 + np.sqrt(kelvin / 1e5))
    for share, recombining, photo, excitation, collision, binding_k in (
        (1, hii, _HI_RATE, 7.5e-19, 5.85e-11, 157_809),
        (_HELIUM, heiii, _HEII_RATE, 5.54e-17 * kelvin**-0.397, 5.68e-12, 631_515),
    ):
        ionising = collision * np.sqrt(kelvin) * np.exp(-binding_k / kelvin) * damping
        lost = excitation * np.exp(-0.75 * binding_k / kelvin) * damping + _BOLTZMANN * binding_k * ionising
        bound = electrons / photo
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
        n, kelvin = density[cell] * hydrogen_cm3, temperature_k[cell]
        row = rates[min(max(int((math.log(kelvin) - _LOG_COLDEST) * _PER_LOG), 0), _ENTRIES - 1)]
        cooling = row[1] + n * (row[2] / (one + n * row[3]) + row[4] / (one + n * row[5]))
        # Implicit in the cooling, which in dense gas is far quicker than a step.
        temperature_k[cell] = (kelvin + row[0] * n * seconds + added_k) / (
            one + cooling * n * seconds + compton
        )
