"""The keys of the forest task."""

import math
from typing import Any, Literal

from pydantic import Field, field_validator

from hpcml.options import Options

MAX_TEMPERATURE_K = 3e5
"""Hotter gas, which is very rare, is broadened as if it had this temperature. That bounds a GPU's work."""
SMOOTHING_MPC_H = 4.6875
"""The Gaussian σ of the paper's target: 48 of its pixels."""


class TemperatureOptions(Options):
    patch_temperature_k: float = Field(30_000, gt=0, le=MAX_TEMPERATURE_K)
    """Of the gas in the two heated patches. The paper has 20,000, 30,000 and 50,000."""
    patch_width_mpc_h: float = Field(50, ge=0)
    """The paper has 25, 50 and 66.67. Zero leaves the gas unheated."""
    snr: float | None = Field(50, gt=0)
    """The continuum over the noise in one pixel, or inf. The paper has 20, 50 and inf."""
    smoothing_mpc_h: float = Field(SMOOTHING_MPC_H, gt=0)
    """The Gaussian σ of the target. Short sightlines need less."""
    relation: Literal["store", "random"] = "store"
    """Outside the patches: the store's temperature, or a random power of density for each sightline."""
    patches: Literal["fixed", "fresh"] = "fixed"
    """Placed once for each sightline, as in the paper, or anew in each epoch. Scoring always fixes them."""
    roll: bool = False
    """Roll and mirror each sightline at random in each epoch, which the paper does not."""
    subset: Literal["paper", "all"] = "paper"
    """At most 20,000, 5,000 and 5,000 sightlines for training, validation and test, or all of them."""
    loss: Literal["l1", "mse", "rmsle"] = "l1"
    """As in the paper, rmsle is the mean squared difference of ln(1 + T), with no root."""
    standardise: bool = True
    """If false, as in the paper: flux and kelvin stay as they are, and the loss is a sum over pixels."""

    @field_validator("snr", mode="before")
    @classmethod
    def _no_noise_is_null(cls, value: Any) -> Any:
        # JSON has no infinity.
        return None if value in ("inf", math.inf) else value
