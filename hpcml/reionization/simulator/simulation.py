"""`hpcml simulate reionization`: 21-cm power spectra and neutral fractions, one light cone a row."""

from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator
from torch import Tensor

from hpcml.errors import InputError
from hpcml.reionization import bands
from hpcml.reionization.simulator.density import Box, DensityFields
from hpcml.reionization.simulator.light_cone import DENSITY_REDSHIFT, LightCone, slice_redshifts
from hpcml.reionization.simulator.priors import Physics
from hpcml.reionization.simulator.sources import Sources, draw_sources
from hpcml.reionization.simulator.spectrum import PowerSpectrum, Window
from hpcml.stores.schema import SPLITS, ArraySpec
from hpcml.stores.simulation import Simulation, SimulationOptions

PAPER_SPLIT = (12_000, 2_000, 1_945)
VARIED_ROWS_PER_FIELD = 8
VARIED_REVISION = 1
"""Raised whenever a seed's rows change, so that no store is finished or repaired with other priors."""

_DEFAULTS: dict[str, dict[str, Any]] = {
    "varied": {"samples": 64_000},
    "halos": {"samples": 100, "split": "test"},
}
"""By `sources`. Rows with halos are too slow to train on."""
_UNUSED_KEYS = {"park": (), "varied": ("max_radius_mpc", "window"), "halos": ("max_radius_mpc",)}

Simulator = Callable[[np.random.Generator], dict[str, np.ndarray]]
"""From random numbers to the rows of one density field."""


class ReionizationOptions(SimulationOptions):
    samples: int = Field(sum(PAPER_SPLIT), ge=16)
    """Light cones. The default is 64,000 with `sources=varied`, and 100 with `sources=halos`."""
    simulator: Literal["builtin", "21cmfast"] = "builtin"
    """`21cmfast` needs the extra `21cmfast`."""
    sources: Literal["park", "varied", "halos"] = "park"
    """`varied` draws the physics too, for models that must hold on other codes. `halos` gives 21cmFAST
    discrete halos and recombinations."""
    split: Literal["paper", "test"] = "paper"
    """`test` puts every row in the test split, for a store that only checks a model, as with `halos`."""
    box_mpc: float = Field(256, ge=256)
    """Side of the periodic box. A smaller one would repeat itself within a band."""
    cells: int = Field(64, ge=8, le=512)
    """Along each side of the box."""
    max_radius_mpc: float = Field(15, gt=0, le=100)
    """The furthest that ionising photons travel."""
    window: Window = "hann"
    """The taper along frequency before the power spectrum is taken."""

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_sources(cls, keys: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**_DEFAULTS.get(str(keys.get("sources")), {}), **keys}

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key not in _UNUSED_KEYS[self.sources]}

    @model_validator(mode="after")
    def _keys_suit_the_simulator(self) -> Self:
        if self.simulator == "21cmfast" and self.max_radius_mpc > self.box_mpc / 3:
            raise ValueError("simulator=21cmfast needs a max_radius_mpc of at most a third of box_mpc")
        if given := sorted(self.model_fields_set.intersection(_UNUSED_KEYS[self.sources])):
            raise ValueError(f"sources={self.sources} sets that itself: leave out {given[0]}")
        if self.sources == "halos":
            if self.simulator != "21cmfast":
                raise ValueError("sources=halos needs simulator=21cmfast")
            if self.box_mpc < self.cells:  # A cell must outweigh the lightest halo that is drawn in it.
                raise ValueError(
                    f"sources=halos needs cells={int(self.box_mpc)} or fewer, each of 1 Mpc or more"
                )
        if self.sources == "varied":
            if self.simulator != "builtin":
                raise ValueError("sources=varied draws its own physics: leave out simulator")
            if self.samples < 8 * VARIED_ROWS_PER_FIELD:
                raise ValueError(f"sources=varied needs samples={8 * VARIED_ROWS_PER_FIELD} or more")
            # It holds 30 boxes in memory, and a halo must fit in a cell.
            if self.cells > 256 or self.box_mpc < 2 * self.cells:
                raise ValueError("sources=varied needs cells=256 or fewer, each of 2 Mpc or more")
        return self


class ReionizationSimulation(Simulation[ReionizationOptions]):
    options_type = ReionizationOptions

    def __init__(self, options: ReionizationOptions) -> None:
        super().__init__(options)
        if options.simulator == "21cmfast" and not find_spec("py21cmfast"):
            raise InputError("simulator=21cmfast needs 21cmFAST: in the checkout, pip install '.[21cmfast]'")
        self.box = Box(options.box_mpc, options.cells)
        self.rows_per_field = VARIED_ROWS_PER_FIELD if options.sources == "varied" else 1
        self._simulators: dict[str, Simulator] = {}
        _estimators(self.box, options.window, "cpu")  # Refuses a grid with empty bins before work starts.

    @property
    def rows(self) -> int:
        return self.options.samples

    @property
    def shard_rows(self) -> int:
        if self.options.simulator == "21cmfast":
            return 1 if self.options.sources == "halos" else 4
        return min(max(self.rows // 64, 16), 256) // self.rows_per_field * self.rows_per_field

    @property
    def arrays(self) -> Mapping[str, ArraySpec]:
        return {
            "power": ArraySpec(
                shape=bands.SHAPE, unit=bands.POWER_UNIT, description="21-cm power by band, k∥ and k⊥"
            ),
            "neutral_fraction": ArraySpec(
                shape=bands.SHAPE[:1], unit="", description="Volume-averaged x_HI of each band"
            ),
            "parameters": ArraySpec(
                shape=(len(Sources._fields),), unit="", description=", ".join(Sources._fields)
            ),
        }

    @property
    def attributes(self) -> Mapping[str, Any]:
        revision = {"revision": VARIED_REVISION} if self.options.sources == "varied" else {}
        return bands.STORE_ATTRIBUTES | revision

    @property
    def processes_per_gpu(self) -> int:
        """One alone leaves the GPU waiting for random numbers and kernel launches."""
        return 4 if (self.options.simulator, self.options.sources) == ("builtin", "park") else 0

    def splits(self) -> Mapping[str, np.ndarray]:
        shares = PAPER_SPLIT if self.options.split == "paper" else (0, 0, 1)
        # Fields are independent draws, so consecutive blocks of whole fields are already random splits.
        fields = np.cumsum(shares[:-1]) * (self.rows // self.rows_per_field) // sum(shares)
        return dict(zip(SPLITS, np.split(np.arange(self.rows), fields * self.rows_per_field), strict=True))

    def generate(self, start: int, stop: int, device: str) -> Mapping[str, np.ndarray]:
        if device not in self._simulators:
            self._simulators[device] = self._simulator(device)
        first, skipped = divmod(start, self.rows_per_field)
        fields = [
            self._simulators[device](np.random.default_rng([self.options.seed, field]))
            for field in range(first, -(-stop // self.rows_per_field))
        ]
        rows = slice(skipped, skipped + stop - start)
        return {name: np.concatenate([field[name] for field in fields])[rows] for name in self.arrays}

    def _simulator(self, device: str) -> Simulator:
        if self.options.sources == "varied":
            return _varied(self.box)
        if self.options.simulator == "21cmfast":
            return _cmfast(self.box, self.options)
        return _builtin(self.box, self.options, device)


def _builtin(box: Box, options: ReionizationOptions, device: str) -> Simulator:
    densities = DensityFields(box, DENSITY_REDSHIFT, device)
    light_cone = LightCone(box, options.max_radius_mpc, device)
    estimators = _estimators(box, options.window, device)

    def simulate(rng: np.random.Generator) -> dict[str, np.ndarray]:
        sources = draw_sources(rng)
        return _row(estimators, sources, *light_cone(densities.draw(rng), sources))

    return simulate


def _cmfast(box: Box, options: ReionizationOptions) -> Simulator:
    from hpcml.reionization.simulator import cmfast  # It needs the extra.

    estimators = _estimators(box, options.window, "cpu")

    def simulate(rng: np.random.Generator) -> dict[str, np.ndarray]:
        sources, seed = draw_sources(rng), int(rng.integers(2**31))
        with cmfast.expected_warnings_hidden():
            if options.sources == "halos":
                inputs = cmfast.halo_inputs(box, sources, seed)
            else:
                inputs = cmfast.inputs(box, options.max_radius_mpc, sources, seed)
            return _row(estimators, sources, *cmfast.light_cone(inputs))

    return simulate


def _varied(box: Box) -> Simulator:
    from hpcml.reionization.simulator.varied import simulate_field  # Numba is slow to import.

    return lambda rng: simulate_field(box, Physics.draw(rng), VARIED_ROWS_PER_FIELD, rng)


def _row(
    estimators: Sequence[PowerSpectrum], sources: Sources, brightness_k: Sequence[Tensor], neutral: Tensor
) -> dict[str, np.ndarray]:
    power = [estimate(band) for estimate, band in zip(estimators, brightness_k, strict=True)]
    return {
        "power": torch.stack(power)[None].cpu().numpy(),
        "neutral_fraction": neutral[None].cpu().numpy(),
        "parameters": np.array([sources], dtype=np.float32),
    }


def _estimators(box: Box, window: Window, device: str) -> list[PowerSpectrum]:
    return [
        PowerSpectrum(len(redshifts), box.cells, box.cell_mpc, window, device)
        for redshifts in slice_redshifts(box.cell_mpc)
    ]
