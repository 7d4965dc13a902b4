"""Normalised, evenly spaced spectra, checked against what the network was trained for."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator
from scipy.ndimage import uniform_filter1d

from hpcml.errors import InputError
from hpcml.forest.general import grid
from hpcml.options import Options

LEAST_GOOD_SHARE = 0.5
_BLURRED_KMS = 30.0
"""Flux is averaged over this much before its level is judged."""


class Conditions(Options):
    z_qso: PositiveFloat | None = None
    """The quasar's redshift, for a spectrum with wavelengths."""
    columns: list[str] | None = None
    """A table's columns in order, such as wavelength,flux,skip,error, if their names do not say."""
    pixel_kms: PositiveFloat | None = None
    """For normalised flux with no wavelengths."""
    redshift: PositiveFloat | None = None
    """Of the gas, for normalised flux with no wavelengths."""
    periodic: bool = False
    """Whether such flux runs through a whole periodic box."""
    snr: PositiveFloat | None = None
    """The continuum over the noise in one pixel, where there are no errors."""
    noise: Any = Field(None, repr=False)
    """From Python: each pixel's σ, as an array that broadcasts with the flux."""
    resolution_kms: NonNegativeFloat | None = None
    """The spectrograph's FWHM. By default 2.6 pixels for a quasar, and 0 for plain flux."""
    contaminated: bool | None = None
    """Whether there may be metal lines and errors in the continuum. By default, only in a quasar."""

    @field_validator("columns", mode="before")
    @classmethod
    def _split_at_commas(cls, value: Any) -> Any:
        return [name.strip() for name in value.split(",")] if isinstance(value, str) else value

    @field_validator("snr", mode="before")
    @classmethod
    def _no_noise_is_null(cls, value: Any) -> Any:
        return None if value in ("inf", math.inf) else value

    def refuse(self, keys: tuple[str, ...], reason: str) -> None:
        for key in keys:
            if getattr(self, key) is not None and getattr(self, key) is not False:
                raise InputError(f"the key {key} does not apply: {reason}")


@dataclass(frozen=True)
class Spectra:
    """Arrays are (spectra, pixels). Where a pixel is not `good`, its flux and noise bridge the gap."""

    flux: np.ndarray
    noise: np.ndarray
    good: np.ndarray
    pixel_kms: float
    redshift: float
    resolution_kms: float
    periodic: bool
    contaminated: bool
    redshifts: np.ndarray | None = None
    """Of each pixel, in a quasar's forest."""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of_flux(cls, observed: ArrayLike, conditions: Conditions) -> Self:
        """NaN marks a gap."""
        conditions.refuse(("z_qso", "columns"), "this is flux with no wavelengths")
        if conditions.pixel_kms is None or conditions.redshift is None:
            raise InputError("flux with no wavelengths needs the keys pixel_kms and redshift")
        if conditions.noise is not None:
            conditions.refuse(("snr",), "noise is given")
        try:
            flux = np.array(observed, dtype=np.float32, ndmin=2)
            stated = 1 / (conditions.snr or math.inf) if conditions.noise is None else conditions.noise
            noise = np.broadcast_to(np.asarray(stated, dtype=np.float32), flux.shape)
        except (TypeError, ValueError) as error:
            raise InputError(f"flux and noise must be arrays of numbers, of one shape: {error}") from None
        if flux.ndim != 2 or not flux.size:
            raise InputError(f"expected flux of shape (sightlines, pixels), not {flux.shape}")
        grid.check_coverage(
            "the flux", flux.shape[1], conditions.pixel_kms, conditions.redshift, conditions.periodic
        )
        good = np.isfinite(flux) & np.isfinite(noise) & (noise >= 0)
        check_gaps(good)
        flux, notes = bridged(flux, good), []
        if conditions.snr is None and conditions.noise is None and abs(flux - 0.5).max() > 0.501:
            noise = np.stack(
                [np.full_like(one, measured_noise(one[ok])) for one, ok in zip(flux, good, strict=True)]
            )
            notes.append(f"the flux goes outside 0 to 1, so its noise was measured: about {noise.mean():.2g}")
        return cls(
            flux,
            bridged(noise, good),
            good,
            conditions.pixel_kms,
            conditions.redshift,
            conditions.resolution_kms or 0,
            conditions.periodic,
            bool(conditions.contaminated),
            notes=notes,
        )

    def __post_init__(self) -> None:
        if self.resolution_kms > grid.COARSEST_RESOLUTION_KMS:
            raise InputError(
                f"too coarse: a resolution of {self.resolution_kms:.3g} km/s hides the thermal widths, "
                f"and the model was trained up to {grid.COARSEST_RESOLUTION_KMS:g}"
            )
        typical = np.median(self.noise, axis=1)
        check_normalised(self.flux, typical, self.pixel_kms)
        noise = typical.max() * math.sqrt(self.pixel_kms / grid.GRID_KMS)
        if noise > grid.NOISES[1]:
            raise InputError(
                f"too noisy: the S/N in {grid.GRID_KMS:g} km/s is {1 / noise:.2g}, "
                f"and the model was trained down to {1 / grid.NOISES[1]:.2g}"
            )
        grid.check_mean_flux(float(self.flux[self.good].mean()))


def check_gaps(good: np.ndarray) -> None:
    if (share := good.mean(-1).min()) < LEAST_GOOD_SHARE:
        raise InputError(f"only {share:.0%} of the pixels are usable, and {LEAST_GOOD_SHARE:.0%} are needed")


def check_normalised(flux: np.ndarray, noise: np.ndarray, pixel_kms: float) -> None:
    """`flux` is (spectra, pixels), and `noise` has one value for each."""
    width = max(1, round(_BLURRED_KMS / pixel_kms))
    faint, bright = np.quantile(uniform_filter1d(flux, width, axis=1), [0.01, 0.99], axis=1)
    slack = 0.15 + np.minimum(3 * noise / math.sqrt(width), 0.5)
    # A thick forest, or a short stretch of one, may never reach the continuum.
    dim = bright.max() < min(0.85, flux.mean() + 0.25)
    wrong = (faint < -slack) | (bright > 1 + slack) | dim
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"no continuum: the flux{f' of sightline {row}' if len(flux) > 1 else ''} spans {faint[row]:.3g} "
            f"to {bright[row]:.3g}, where 0 is full absorption and 1 is none. Divide it by a fitted continuum"
        )


def measured_noise(flux: np.ndarray) -> float:
    """From the quieter half of the fourth differences, which lines hardly reach."""
    return float(np.median(np.abs(np.diff(flux, 4))) / 0.6745 / math.sqrt(70))


def bridged(values: np.ndarray, good: np.ndarray) -> np.ndarray:
    """A float32 copy, with straight lines across the gaps in each row."""
    values = np.array(values, dtype=np.float32)
    for row in np.flatnonzero(~good.all(1)):
        known, gaps = np.flatnonzero(good[row]), np.flatnonzero(~good[row])
        values[row, gaps] = np.interp(gaps, known, values[row, known])
    return values


def runs(mask: np.ndarray) -> np.ndarray:
    """The start and stop of each run of True: (runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
