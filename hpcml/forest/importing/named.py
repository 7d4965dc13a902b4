"""The format `sightlines`: any file of arrays, whose fields and units the user names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field as Key
from pydantic import PositiveFloat, model_validator

from hpcml.errors import InputError, unknown
from hpcml.forest.importing import sightlines as s
from hpcml.stores.importing.contents import Contents
from hpcml.stores.importing.fields import Field, derive
from hpcml.stores.importing.importer import Dataset, Importer
from hpcml.stores.importing.selection import Request, select, split_keys

_NEUTRAL = ("tau_real", "n_hi", "neutral_fraction")
_FIELDS = ("temperature", "velocity", "density", *_NEUTRAL)


class NamedOptions(s.SightlineOptions):
    redshift: PositiveFloat
    box_mpc_h: PositiveFloat | None = None
    """The comoving length of a sightline."""
    pixel_kms: PositiveFloat | None = None
    """The Hubble flow across a pixel."""
    omega_matter: float | None = Key(None, gt=0, le=1)
    """Of a flat universe. Any two of these three keys give the third."""
    hubble: float | None = Key(None, gt=0.2, lt=2)
    """h, which n_hi and neutral_fraction need."""
    omega_baryon: float | None = Key(None, gt=0, lt=1)
    """Needed by neutral_fraction, and by a density that has a unit."""

    @model_validator(mode="after")
    def _fixes_the_scale(self) -> Self:
        if [self.box_mpc_h, self.pixel_kms, self.omega_matter].count(None) != 1:
            raise ValueError("give two of box_mpc_h, pixel_kms and omega_matter")
        return self

    def scales(self, pixels: int) -> tuple[float, float]:
        """pixel_kms and box_mpc_h."""
        if self.pixel_kms and self.box_mpc_h:
            return self.pixel_kms, self.box_mpc_h
        assert self.omega_matter
        flow = s.hubble_kms_mpc(self.redshift, 1, self.omega_matter, 1 - self.omega_matter) / (
            1 + self.redshift
        )
        box_mpc_h = self.box_mpc_h or (self.pixel_kms or 0) * pixels / flow
        return box_mpc_h * flow / pixels, box_mpc_h

    def needed(self, key: str, by: Field) -> float:
        if getattr(self, key) is None:
            raise InputError(f"{by}: needs the key {key}")
        return getattr(self, key)

    def mean_hydrogen_cm3(self, by: Field) -> float:
        return s.mean_hydrogen_cm3(self.redshift, self.needed("hubble", by), self.needed("omega_baryon", by))


class NamedImporter(Importer):
    options_type = NamedOptions

    def read(self, files: Sequence[Path], keys: Mapping[str, Any]) -> Dataset:
        own, requests = split_keys(keys, NamedOptions.key_names())
        if strangers := [name for name in requests if name not in _FIELDS]:
            raise unknown("key", strangers[0], [*_FIELDS, *NamedOptions.key_names()])
        options = NamedOptions.parse(own)
        contents = [Contents.of(file, options.sparse) for file in files]
        for name in _FIELDS:
            is_there = any(one.find(name) for one in contents)
            if name in ("temperature", "velocity") or (is_there and name == "density"):
                requests.setdefault(name, Request())
            elif is_there and not requests.keys() & _NEUTRAL:
                requests[name] = Request()
        if len(neutral := requests.keys() & _NEUTRAL) > 1 or not (
            "density" in requests or neutral - {"neutral_fraction"}
        ):
            raise InputError("name one of tau_real, n_hi, density, or density with neutral_fraction")

        found = {name: select(contents, name, one, options.row_per_file) for name, one in requests.items()}
        for name, parts in found.items():
            if len(parts) != len(found["temperature"]):
                raise InputError(
                    f"{name} is in {len(parts)} file(s), but temperature in {len(found['temperature'])}"
                )
        each_file = [dict(zip(found, parts, strict=True)) for parts in zip(*found.values(), strict=True)]
        return s.forest_dataset([_sightlines(fields, options) for fields in each_file], options, contents)


def _sightlines(fields: dict[str, Field], options: NamedOptions) -> s.Sightlines:
    def converted(name: str, unit: str, is_default: bool = False) -> Field:
        field = _in_unit(fields[name], name, unit, is_default)
        return field if name == "velocity" else s.not_negative(field, name)

    temperature = converted("temperature", "K", is_default=True)
    pixel_kms, box_mpc_h = options.scales(temperature.shape[-1])
    opacity_h = s.opacity_cm3(pixel_kms * temperature.shape[-1] / box_mpc_h * (1 + options.redshift))
    density = tau_real = None
    if "density" in fields and fields["density"].unit in ("", "1"):
        density = s.not_negative(fields["density"], "the density over its mean, 1 + δ,")
    elif "density" in fields:
        density = s.scaled(converted("density", "cm-3"), 1 / options.mean_hydrogen_cm3(fields["density"]))
    if "tau_real" in fields:
        tau_real = converted("tau_real", "", is_default=True)
    elif "n_hi" in fields:
        tau_real = s.scaled(converted("n_hi", "cm-3"), opacity_h / options.needed("hubble", fields["n_hi"]))
    elif density and (neutral := fields.get("neutral_fraction")):
        opacity = options.mean_hydrogen_cm3(neutral) * opacity_h / options.needed("hubble", neutral)
        if neutral.shape != density.shape:
            raise InputError(f"{neutral}: has the shape {neutral.shape}, but {density} {density.shape}")
        tau_real = s.scaled(derive(np.multiply, converted("neutral_fraction", "", True), density), opacity)
    velocity = converted("velocity", "km/s")
    return s.Sightlines(options.redshift, pixel_kms, box_mpc_h, velocity, temperature, density, tau_real)


def _in_unit(field: Field, name: str, unit: str, is_default: bool) -> Field:
    from astropy import constants, units

    if field.is_text:
        raise InputError(f"{field}: holds text")
    if not field.unit and not is_default:
        raise InputError(f"{field}: has no unit: give one, as in {name}.unit={unit}")
    gas_per_hydrogen = float((constants.m_p + constants.m_e).cgs.value) / 0.76
    equivalent = [
        *units.temperature_energy(),
        (
            units.g / units.cm**3,
            units.cm**-3,
            lambda rho: rho / gas_per_hydrogen,
            lambda n: n * gas_per_hydrogen,
        ),
    ]
    try:
        given = units.Unit(field.unit or unit)
        given.to(unit, 1.0, equivalent)
    except ValueError:
        raise InputError(
            f"{field}: {field.unit!r} cannot be turned into {unit!r}: give {name}.unit"
        ) from None
    return derive(lambda block: given.to(unit, block.astype(float), equivalent), field).checked()
