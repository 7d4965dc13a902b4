"""`hpcml simulate forest`: mock sightlines through one volume of intergalactic gas."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from hpcml.engine.draws import Draws
from hpcml.forest import cosmology, gas, modes
from hpcml.forest.calibration import ENVIRONMENT_MPC_H, WALL_MPC_H, calibration_at
from hpcml.forest.fields import FIELDS
from hpcml.forest.forward import optical_depth
from hpcml.forest.layout import BOX_MPC_H, PIXEL_MPC_H, PIXELS, SPACING_MPC_H, Layout
from hpcml.forest.opacity import opacity_for
from hpcml.forest.smoothing import smooth
from hpcml.stores.schema import ArraySpec
from hpcml.stores.simulation import Simulation, SimulationOptions

SHARD_ROWS = 1024
BLOCK_ROWS = 64
"""Sightlines worked on at once: few enough to stay in a CPU's cache."""
PILOT_ROWS = 512
"""Sightlines that set the opacity. They fix the mean flux to about 0.3%."""
SCATTER_MPC_H = 0.3
"""The Gaussian σ over which scatter in temperature is coherent."""
RECOMBINATION_INDEX = -0.7
"""In photoionisation equilibrium, neutral density goes as ρ² times this power of T."""


class GasOptions(SimulationOptions):
    simulator: Literal["zeldovich", "hydro"] = "zeldovich"
    """`hydro` solves for the gas in small boxes. It is far slower, and has keys of its own."""
    redshift: float = Field(3.0, ge=2, le=4.5)
    mean_flux: float | None = Field(None, ge=0.05, le=0.98)
    """By default, as observed at this redshift."""


class ForestOptions(GasOptions):
    sightlines: int = Field(65_536, ge=16)
    """65,536 make a 256 × 256 grid through a 400 Mpc/h cube."""
    t0_k: float | None = Field(None, ge=1e3, le=1e5)
    """Temperature at the mean density. By default 11,600 K, falling below z = 2.5 to 7,800 K at z = 2."""
    gamma: float = Field(1.54, ge=0.5, le=2)
    """T = T₀ ρ^(γ − 1)."""
    scatter: float = Field(0.1, ge=0, le=1)
    """The rms of ln T about that relation."""
    pressure_smoothing: float = Field(1.0, ge=0.25, le=4)
    """A factor on the lengths over which pressure smooths the gas."""


class GasSimulation[OptionsT: GasOptions](Simulation[OptionsT]):
    """What both simulators say of their sightlines."""

    def __init__(self, options: OptionsT, length_mpc_h: float) -> None:
        super().__init__(options)
        self.length_mpc_h = length_mpc_h
        self.pixel_kms = cosmology.hubble_flow(options.redshift) * length_mpc_h / PIXELS
        self.mean_flux = options.mean_flux or calibration_at(options.redshift).mean_flux

    @property
    def arrays(self) -> Mapping[str, ArraySpec]:
        return {
            name: ArraySpec(shape=(PIXELS,), unit=unit, description=description)
            for name, (unit, description) in FIELDS.items()
        }

    @property
    def attributes(self) -> Mapping[str, Any]:
        return {
            "redshift": self.options.redshift,
            "box_mpc_h": self.length_mpc_h,
            "pixel_kms": self.pixel_kms,
            "mean_flux": self.mean_flux,
        }


class ForestSimulation(GasSimulation[ForestOptions]):
    """Linear modes, moved by the Zel'dovich approximation, then heated and ionised by power laws."""

    options_type = ForestOptions

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> Simulation:
        if keys.get("simulator") == "hydro":
            from hpcml.forest.hydro.simulation import HydroSimulation  # It imports this module, and numba.

            return HydroSimulation.of(keys)
        return super().of(keys)

    def __init__(self, options: ForestOptions) -> None:
        super().__init__(options, BOX_MPC_H)
        self.layout = Layout(options.sightlines)
        fitted = calibration_at(options.redshift)
        self.calibration = fitted._replace(
            mean_flux=self.mean_flux,
            t0_k=options.t0_k or fitted.t0_k,
            filter_h_mpc=fitted.filter_h_mpc / options.pressure_smoothing,
        )
        self._volumes: dict[str, Tensor] = {}

    @property
    def rows(self) -> int:
        return self.options.sightlines

    @property
    def shard_rows(self) -> int:
        return min(SHARD_ROWS, self.rows)

    @property
    def attributes(self) -> Mapping[str, Any]:
        return {
            **super().attributes,
            "t0_k": self.calibration.t0_k,
            "plane_rows": self.layout.plane_rows,
            "spacing_mpc_h": SPACING_MPC_H,
        }

    @property
    def processes_per_gpu(self) -> int:
        """One alone spends most of its time compressing."""
        return 4

    def splits(self) -> Mapping[str, np.ndarray]:
        return self.layout.splits()

    def generate(self, start: int, stop: int, device: str) -> Mapping[str, np.ndarray]:
        if device not in self._volumes:
            self._volumes[device] = modes.volume_modes(
                self._power, self.layout.cells, self.options.seed, device
            )
        volume = self._volumes[device]

        shard = {name: np.empty((stop - start, PIXELS), np.float32) for name in self.arrays}
        for first in range(start, stop, BLOCK_ROWS):
            rows = np.arange(first, min(first + BLOCK_ROWS, stop))
            draws = Draws.of(torch.as_tensor(rows, device=device), self.options.seed, "sightline")
            linear = self._short_waves.sample(draws)
            linear[..., : volume.shape[-1]] += volume[self.layout.positions(rows)]
            for name, field in self._fields(linear, draws, self._opacity).items():
                shard[name][rows - start] = field.cpu().numpy()
        return shard

    def _power(self, k_h_mpc: np.ndarray) -> np.ndarray:
        damping = np.exp(-((k_h_mpc / self.calibration.filter_h_mpc) ** 2))
        return cosmology.linear_power(k_h_mpc, self.options.redshift) * damping**2

    @cached_property
    def _short_waves(self) -> modes.LineSpectrum:
        return modes.LineSpectrum(self._power, modes.K_SPLIT)

    @cached_property
    def _all_waves(self) -> modes.LineSpectrum:
        return modes.LineSpectrum(self._power, 0)

    def _fields(self, linear: Tensor, draws: Draws, opacity: float) -> dict[str, Tensor]:
        options, fitted = self.options, self.calibration
        wall_mpc_h = WALL_MPC_H * options.pressure_smoothing
        density, displacement = gas.evolve(linear, self._all_waves.sigma_across, wall_mpc_h)
        velocity = (
            displacement * cosmology.hubble_flow(options.redshift) * cosmology.growth_rate(options.redshift)
        )

        sigma = SCATTER_MPC_H / PIXEL_MPC_H
        deviate = smooth(draws.normal("scatter", PIXELS), sigma) * math.sqrt(2 * math.sqrt(math.pi) * sigma)
        log_heat = (options.gamma - 1) * density.log() + options.scatter * deviate
        log_environment = smooth(density, ENVIRONMENT_MPC_H / PIXEL_MPC_H).log()
        neutral = (RECOMBINATION_INDEX * log_heat + fitted.environment_bias * log_environment).exp()
        return {
            "tau_real": opacity * density.square() * neutral,
            "velocity": velocity,
            "temperature": fitted.t0_k * log_heat.exp(),
            "density": density,
        }

    @cached_property
    def _opacity(self) -> float:
        """The optical depth of mean gas that gives the mean flux, as an ionising background would set it.

        It comes from pilot sightlines outside the volume, so that no shard has to wait for the others.
        """
        blocks = []
        for rows in torch.arange(PILOT_ROWS).split(BLOCK_ROWS):
            draws = Draws.of(rows, "pilot")
            pilot = self._fields(self._all_waves.sample(draws), draws, opacity=1)
            blocks.append(
                optical_depth(pilot["tau_real"], pilot["velocity"], pilot["temperature"], self.pixel_kms)
            )
        opacity = opacity_for(self.calibration.mean_flux, torch.cat(blocks)[:, ::8].double())
        # Rounded, so that workers on unlike processors still agree on it.
        return math.exp(round(math.log(opacity), 3))
