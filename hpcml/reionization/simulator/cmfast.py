"""Light cones from 21cmFAST 4 (Murray et al. 2020), the extra `21cmfast`, through its own driver."""

import gc
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import py21cmfast
import torch
from torch import Tensor

from hpcml.reionization import bands
from hpcml.reionization.simulator.density import Box
from hpcml.reionization.simulator.light_cone import slice_redshifts
from hpcml.reionization.simulator.sources import Sources

NODE_REDSHIFTS = bands.redshift(np.linspace(196.2, 150.8, 7))
"""The coeval boxes that a light cone is interpolated from: the edges and centres of the bands."""
_EARLIER_REDSHIFTS = (1 + NODE_REDSHIFTS[-1]) * 1.09 ** np.arange(1, 7) - 1
"""Back to z = 15, since recombinations add up over time."""


@contextmanager
def expected_warnings_hidden() -> Iterator[None]:
    with warnings.catch_warnings():
        # It asks for initial conditions finer than 1 Mpc, whatever the cell. Ours are half a cell.
        warnings.filterwarnings("ignore", "Resolution is likely too low")
        # It tries to free each box, and cannot when there is no cache to read it back from.
        warnings.filterwarnings("ignore", "Trying to purge array")
        # It keeps every redshift's halos in memory, which at our sizes is small.
        warnings.filterwarnings("ignore", "You have turned off caching for the perturbed halo")
        yield


def inputs(box: Box, max_radius_mpc: float, sources: Sources, seed: int) -> py21cmfast.InputParameters:
    """The model of Park et al. (2019) with no spin temperature, recombinations or discrete halos."""
    return py21cmfast.InputParameters.from_template(
        "simple", node_redshifts=NODE_REDSHIFTS, R_BUBBLE_MAX=max_radius_mpc, **_settings(box, sources, seed)
    )


def halo_inputs(box: Box, sources: Sources, seed: int) -> py21cmfast.InputParameters:
    """The same galaxies with recombinations, and with discrete halos above 10¹⁰ M☉, as in the challenge."""
    return py21cmfast.InputParameters.from_template(
        "latest-discrete",
        node_redshifts=np.concatenate([NODE_REDSHIFTS, _EARLIER_REDSHIFTS]),
        Z_HEAT_MAX=_EARLIER_REDSHIFTS[-1] - 0.01,
        SAMPLER_MIN_MASS=1e10,
        USE_TS_FLUCT=False,
        USE_UPPER_STELLAR_TURNOVER=False,
        **_settings(box, sources, seed),
    )


def _settings(box: Box, sources: Sources, seed: int) -> dict[str, Any]:
    return {
        "random_seed": seed,
        "BOX_LEN": box.side_mpc,
        "HII_DIM": box.cells,
        "DIM": 2 * box.cells,
        "N_THREADS": 1,
        "F_STAR10_ACG": sources.log10_f_star,
        "ALPHA_STAR_ACG": sources.alpha_star,
        "F_ESC10_ACG": sources.log10_f_escape,
        "ALPHA_ESC": sources.alpha_escape,
        "M_TURN_STELLAR_FEEDBACK": sources.log10_turnover_msun,
        "t_STAR": sources.t_star,
    }


def light_cone(parameters: py21cmfast.InputParameters) -> tuple[list[Tensor], Tensor]:
    """Each band's δT_b in kelvin, of shape (slices, cells, cells), and the bands' mean x_HI."""
    cell = parameters.simulation_options.cell_size
    by_band = slice_redshifts(cell.value)
    near, far = parameters.cosmo_params.cosmo.comoving_distance(NODE_REDSHIFTS[[0, -1]])
    lightconer = py21cmfast.RectilinearLightconer(
        # It finds a slice's plane by rounding down, so a step a hair short of a cell would repeat a plane.
        lc_distances=near + cell * (1 + 1e-9) * np.arange(math.ceil((far - near) / cell)),
        quantities=("brightness_temp", "neutral_fraction"),
    )
    cone = py21cmfast.run_lightcone(lightconer=lightconer, inputs=parameters, write=False, cache=None)
    gc.collect()  # Its boxes are in reference cycles, and would otherwise pile up by gigabytes.

    brightness_k, neutral_fraction = [], []
    for redshifts in by_band:
        first = np.abs(lightconer.lc_redshifts - redshifts[0]).argmin()
        slices = np.maximum(first - np.arange(len(redshifts)), 0)
        brightness_mk = np.moveaxis(cone.lightcones["brightness_temp"], -1, 0)[slices]
        brightness_k.append(torch.tensor(brightness_mk / 1000, dtype=torch.float32))
        neutral_fraction.append(cone.lightcones["neutral_fraction"][..., slices].mean(dtype=np.float64))
    return brightness_k, torch.tensor(neutral_fraction, dtype=torch.float32)
