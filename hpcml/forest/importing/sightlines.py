"""What every format of sightlines comes down to, and how that becomes a store."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field as Key

from hpcml.errors import InputError
from hpcml.forest.fields import FIELDS
from hpcml.stores.importing.arrays import ArrayOptions, dataset_of
from hpcml.stores.importing.contents import Contents
from hpcml.stores.importing.fields import Field, derive
from hpcml.stores.importing.importer import Array, Dataset

LYMAN_ALPHA_CM2_KMS = 1.3435e-12
"""(πe²/mₑc) f λ: the cross-section of Lyman α, summed over velocity."""
MPC_CM = 3.0856776e24
HYDROGEN_CM3 = 8.5301e-6
"""Today's mean density of hydrogen, for Ω_b h² = 1 and a mass fraction of 0.76."""
PILOT_PIXELS = 2**21
"""About this many, spread over all sightlines, measure the mean flux and T₀."""
FASTEST_KMS = 3e4
CALIBRATED_REDSHIFTS = (1.99, 4.51)


class SightlineOptions(ArrayOptions):
    mean_flux: float | None = Key(None, gt=0, lt=1)
    """Scale the optical depth to give this. By default it is left as it is; but if a file has no neutral
    hydrogen, all are scaled to the mean flux that is observed at their redshift."""


@dataclass(frozen=True)
class Sightlines:
    """One file's. Each field is (sightlines, pixels), in the store's units."""

    redshift: float
    pixel_kms: float
    box_mpc_h: float
    velocity: Field
    temperature: Field
    density: Field | None
    tau_real: Field | None
    """None if the file says nothing of neutral hydrogen."""


def hubble_kms_mpc(redshift: float, hubble: float, omega_matter: float, omega_lambda: float) -> float:
    return 100 * hubble * math.sqrt(omega_matter * (1 + redshift) ** 3 + omega_lambda)


def mean_hydrogen_cm3(redshift: float, hubble: float, omega_baryon: float) -> float:
    return HYDROGEN_CM3 * omega_baryon * hubble**2 * (1 + redshift) ** 3


def opacity_cm3(hubble_kms_mpc: float) -> float:
    """The optical depth in real space of one neutral atom in a proper cm³."""
    return LYMAN_ALPHA_CM2_KMS * MPC_CM / hubble_kms_mpc


def not_negative(field: Field, quantity: str) -> Field:
    return field.require(lambda block: block >= 0, f"and {quantity} cannot be negative")


def scaled(field: Field, factor: float) -> Field:
    return derive(lambda block: block.astype(float) * factor, field)


def forest_dataset(
    files: Sequence[Sightlines], options: SightlineOptions, contents: Sequence[Contents]
) -> Dataset:
    first = files[0]
    for one in files:
        _check(one, first)
    has_own = [one.tau_real is not None for one in files]
    files = [replace(one, tau_real=one.tau_real or _equilibrium(one), velocity=_slow(one)) for one in files]
    names = [name for name in FIELDS if all(getattr(one, name) for one in files)]
    target = options.mean_flux or (None if all(has_own) else _observed_flux(first))

    # The optical depth that a file gives and the one that we make up are in unrelated units.
    pilots = {
        own: _Pilot([one for one, its in zip(files, has_own, strict=True) if its == own], names)
        for own in sorted(set(has_own))
    }
    scales = {own: pilot.scale_for(target) if target else 1.0 for own, pilot in pilots.items()}
    parts = {name: [getattr(one, name) for one in files] for name in names}
    parts["tau_real"] = [
        scaled(part, scales[own]) for part, own in zip(parts["tau_real"], has_own, strict=True)
    ]
    arrays = {name: Array(parts[name], *FIELDS[name], dtype="float32") for name in names}

    attributes = {
        "redshift": round(first.redshift, 4),
        "box_mpc_h": _rounded(first.box_mpc_h),
        "pixel_kms": _rounded(first.pixel_kms),
        "mean_flux": target or _rounded(pilots[True].mean_flux(), 4),
        "t0_k": _t0_k(list(pilots.values())) if "density" in names else None,
        "tau_scale": scales.get(True),
    }
    known = {name: value for name, value in attributes.items() if value is not None}
    return replace(dataset_of("forest", arrays, contents, options), attributes=known)


def _check(one: Sightlines, first: Sightlines) -> None:
    shape = one.temperature.shape
    for field in filter(None, (one.temperature, one.velocity, one.density, one.tau_real)):
        if len(field.shape) != 2 or field.shape != shape or field.is_text:
            beside = "" if field is one.temperature else f" as {one.temperature.name} has, {shape}"
            raise InputError(f"{field}: has the shape {field.shape}, not (sightlines, pixels){beside}")
    for name in ("redshift", "pixel_kms", "box_mpc_h"):
        ours, theirs = getattr(one, name), getattr(first, name)
        if not (0 < ours < math.inf and math.isclose(ours, theirs, rel_tol=1e-3)):
            other = (
                "" if one is first else f", but {first.temperature.file} has {theirs:g}: import them apart"
            )
            raise InputError(f"{one.temperature.file}: has {name} = {ours:g}{other}")


def _slow(one: Sightlines) -> Field:
    return one.velocity.require(lambda block: abs(block) < FASTEST_KMS, "too fast for km/s: check the unit")


def _equilibrium(one: Sightlines) -> Field:
    from hpcml.forest.simulation import RECOMBINATION_INDEX

    assert one.density
    warm = one.temperature.require(lambda block: block > 0, "which gives no neutral density")
    return derive(lambda rho, t: rho.astype(float) ** 2 * (t / 1e4) ** RECOMBINATION_INDEX, one.density, warm)


def _observed_flux(one: Sightlines) -> float:
    from hpcml.forest.calibration import calibration_at

    low, high = CALIBRATED_REDSHIFTS
    if not low <= one.redshift <= high:
        raise InputError(f"with no neutral hydrogen in a file, and z = {one.redshift:g}, give mean_flux=")
    return round(calibration_at(one.redshift).mean_flux, 3)


class _Pilot:
    """Evenly spaced sightlines, which fit in memory."""

    def __init__(self, files: Sequence[Sightlines], names: Sequence[str]) -> None:
        import torch  # Here, since every import asks each format whether it recognises the files.

        from hpcml.forest.forward import optical_depth

        self.source = files[0].temperature
        self.fields = {name: _sample(Array([getattr(one, name) for one in files])) for name in names}
        if not 100 < (median := np.median(self.fields["temperature"])) < 1e7:
            raise InputError(
                f"{self.source}: a median of {median:.3g} is no temperature in K: check the unit"
            )
        if "density" in names and not 0.01 < (median := np.median(self.fields["density"])) < 100:
            raise InputError(f"{files[0].density}: a median of {median:.3g} times the mean: check the unit")
        tau, v, t = (torch.from_numpy(self.fields[name]) for name in ("tau_real", "velocity", "temperature"))
        self._tau = optical_depth(tau, v, t, files[0].pixel_kms).double()

    def mean_flux(self, scale: float = 1.0) -> float:
        return float((-scale * self._tau).exp().mean())

    def scale_for(self, mean_flux: float) -> float:
        from hpcml.forest.opacity import opacity_for

        try:
            return _rounded(opacity_for(mean_flux, self._tau), 4)
        except InputError as error:
            raise InputError(f"{self.source.file}: {error}") from None


def _sample(array: Array) -> np.ndarray:
    step = -(-array.rows // max(1, PILOT_PIXELS // array.row_shape[0]))
    taken, start = [], 0
    for block in (block for part in array.parts for block in part.blocks()):
        taken.append(block[-start % step :: step].astype(float))
        start += len(block)
    return np.concatenate(taken)


def _t0_k(pilots: Sequence[_Pilot]) -> float | None:
    """The median temperature within a tenth of the mean density."""
    near = np.concatenate([one.fields["temperature"][abs(one.fields["density"] - 1) < 0.1] for one in pilots])
    return _rounded(float(np.median(near)), 4) if near.size else None


def _rounded(value: float, digits: int = 7) -> float:
    """So that unlike processors agree on the store's fingerprint."""
    return float(f"{value:.{digits}g}")
