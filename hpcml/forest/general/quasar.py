"""From a quasar's spectrum to its forest: cut out, normalised, masked and evenly spaced."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline
from scipy.ndimage import uniform_filter1d

from hpcml.errors import InputError
from hpcml.forest.general import grid, spectra
from hpcml.forest.general.instrument import FWHM_SIGMAS
from hpcml.forest.general.spectra import Conditions, Spectra

LIGHT_KMS = 299_792.458
LYMAN_ALPHA_A = 1215.67
FOREST_A = (1050.0, 1180.0)
"""In the quasar's frame: clear of its Lyman-β and O VI emission, and of the gas that it ionises itself."""
RESOLUTION_PIXELS = 2.6
"""How finely echelle spectra are usually sampled."""
DAMPED_CORE_KMS = 300.0
"""An absorber may be damped if it is black across this much."""
MEAN_FLUX_TOLERANCE = 0.2
"""Several times the scatter between quasars."""


class Spectrum(NamedTuple):
    """One value for each pixel. A pixel is bad where its error is not positive, or any value is NaN."""

    wavelength_a: ArrayLike
    flux: ArrayLike
    error: ArrayLike | None = None
    continuum: ArrayLike | None = None
    """Not needed if the flux is normalised."""


def forest_of(spectrum: Spectrum, conditions: Conditions) -> Spectra:
    conditions.refuse(("pixel_kms", "redshift", "periodic", "noise"), "this spectrum has wavelengths")
    if conditions.z_qso is None:
        raise InputError("give the quasar's redshift, as in z_qso=2.76")
    if spectrum.error is not None:
        conditions.refuse(("snr",), "this spectrum has errors")
    wavelength, flux, noise, good = _cut_out(spectrum, conditions.z_qso)
    velocity = LIGHT_KMS * np.log(wavelength / LYMAN_ALPHA_A)
    pixel_kms = float(np.median(np.diff(velocity)))
    pixels = round((velocity[-1] - velocity[0]) / pixel_kms) + 1
    if pixels > 100 * len(velocity):
        raise InputError("the wavelengths in the forest are too unevenly spaced")
    even, pixel_kms = np.linspace(velocity[0], velocity[-1], pixels, retstep=True)
    redshifts = np.expm1(even / LIGHT_KMS)
    redshift = float(redshifts.mean())
    grid.check_coverage("the forest", pixels, float(pixel_kms), redshift, periodic=False)

    notes = []
    if spectrum.error is None:
        noise = np.full_like(
            flux, 1 / conditions.snr if conditions.snr else spectra.measured_noise(flux[good])
        )
        if not conditions.snr:
            notes.append(f"with no errors and no snr=, the noise was measured: {noise[0]:.2g} in each pixel")
    typical = np.median(noise[good], keepdims=True)
    spectra.check_normalised(flux[good][None], typical, pixel_kms)
    # Cosmic rays, and the residues of sky lines.
    good &= (abs(flux - 0.5) < 0.65 + 5 * noise) & (noise <= 5 * typical)

    flux, noise, good = _evenly_spaced(velocity, flux, noise, good, even)
    for start, stop in _damped(flux, pixel_kms):
        good[start:stop] = False
        notes.append(
            f"masked a damped absorber, from z = {redshifts[start]:.3f} to {redshifts[stop - 1]:.3f}"
        )
    spectra.check_gaps(good)
    expected = math.exp(-grid.effective_depth(redshift))
    if abs((mean := flux[good].mean()) - expected) > MEAN_FLUX_TOLERANCE:
        raise InputError(
            f"the mean flux is {mean:.2f}, but a forest at z = {redshift:.2f} has about {expected:.2f}: "
            "check z_qso and the continuum"
        )

    resolution_kms = conditions.resolution_kms
    if resolution_kms is None:
        resolution_kms = RESOLUTION_PIXELS * pixel_kms
        notes.append(f"the FWHM is taken as {resolution_kms:.1f} km/s, from the pixels: give resolution_kms=")
    flux, noise = (spectra.bridged(values[None], good[None]) for values in (flux, noise))
    # A pixel's own width blurs too.
    blur_kms = math.hypot(resolution_kms, FWHM_SIGMAS * pixel_kms / math.sqrt(12))
    contaminated = conditions.contaminated is not False
    return Spectra(
        flux, noise, good[None], float(pixel_kms), redshift, blur_kms, False, contaminated, redshifts, notes
    )


def _cut_out(spectrum: Spectrum, z_qso: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Wavelength, normalised flux and noise, and which pixels are good, from the first such to the last."""
    try:
        given = (1.0 if column is None else column for column in spectrum)
        columns = np.array(np.broadcast_arrays(*given), dtype=float).reshape(4, -1)
    except (TypeError, ValueError) as problem:
        raise InputError(f"a spectrum's columns must be numbers, of one length: {problem}") from None
    columns = columns[:, np.isfinite(columns[0])]
    if columns.shape[1] < 2:
        raise InputError("the spectrum has fewer than two pixels")
    wavelength, flux, error, continuum = columns[:, ::-1] if columns[0, 0] > columns[0, -1] else columns
    blue, red = (limit * (1 + z_qso) for limit in FOREST_A)
    inside = (wavelength >= blue) & (wavelength <= red)
    if inside.sum() < 2:
        raise InputError(
            f"the forest of a quasar at z_qso={z_qso:g} lies from {blue:.0f} to {red:.0f} Å, but the "
            f"wavelengths run from {wavelength.min():.5g} to {wavelength.max():.5g}"
        )
    good = inside & np.isfinite(flux + error + continuum) & (error > 0) & (continuum > 0)
    if spectrum.error is None:
        good &= flux != 0  # As pipelines fill their gaps, and as noise never leaves a pixel.
    spectra.check_gaps(good[inside])
    first, last = np.flatnonzero(good)[[0, -1]]
    if first == last or (backwards := np.diff(wavelength[first : last + 1]) <= 0).any():
        near = wavelength[first if first == last else first + backwards.argmax()]
        raise InputError(f"the wavelengths repeat or turn back at {near:.2f} Å: merge the orders first")
    flux, noise = (
        np.divide(values, continuum, where=good, out=np.zeros_like(flux)) for values in (flux, error)
    )
    span = slice(first, last + 1)
    return wavelength[span], flux[span], noise[span], good[span]


def _evenly_spaced(
    velocity: np.ndarray, flux: np.ndarray, noise: np.ndarray, good: np.ndarray, even: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    pixel_kms, known = even[1] - even[0], velocity[good]
    nearest = np.interp(even, known, np.arange(len(known))).round().astype(int)
    covered = abs(known[nearest] - even) < 0.8 * pixel_kms
    spectra.check_gaps(covered)
    # A spline, since straight lines between pixels would blur them, and blur reads as heat.
    values = spectra.bridged(CubicSpline(known, flux[good])(even)[None], covered[None])[0]
    return values, noise[good][nearest], covered


def _damped(flux: np.ndarray, pixel_kms: float) -> list[tuple[int, int]]:
    """The pixels that each damped absorber spoils. Wings tell it from a blend of saturated lines."""
    blurred = uniform_filter1d(flux, max(1, round(40 / pixel_kms)))
    spoilt = []
    for start, stop in spectra.runs(blurred < 0.15):
        width, middle = stop - start, (start + stop) // 2
        # τ falls as the square of the distance, so the flux is under 0.5 at 0.8 widths, and 0.95 by 3.
        near, far = round(0.8 * width), 3 * width
        if width * pixel_kms > DAMPED_CORE_KMS and blurred[max(0, middle - near) : middle + near].max() < 0.6:
            spoilt.append((max(0, middle - far), min(len(flux), middle + far)))
    return spoilt
