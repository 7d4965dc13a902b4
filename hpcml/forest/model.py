"""A network as a model from flux to kelvin, which knows the pixels that it was trained on."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from hpcml.errors import InputError
from hpcml.forest.paper_network import PaperNetwork
from hpcml.tasks.scaling import Scale, Scaling, Standardised

PIXEL_TOLERANCE = 0.2
"""Lets a model cross between z = 2 and 3, where pixels of one comoving size differ by 12% in km/s."""
_REMEDY = "train on these sightlines, or use forest/general"


class Thermometer(Standardised):
    pixel_kms: Tensor

    def __init__(self, network: nn.Module, pixel_kms: float, standardise: bool) -> None:
        scaling: Scaling = "shared" if standardise else "none"
        super().__init__(network, Scale((1,), scaling), Scale((1,), scaling))
        self.register_buffer("pixel_kms", torch.tensor(pixel_kms))
        self.register_load_state_dict_pre_hook(_check_pixels)

    def fit(self, x: Tensor, y: Tensor) -> None:
        super().fit(x, y)
        if isinstance(self.network, PaperNetwork):
            self.network.prepare(self.inputs(x))


def _check_pixels(model: Thermometer, weights: Mapping[str, Tensor], prefix: str, *_: Any) -> None:
    """Temperature shows in the widths of lines, which a network measures in pixels."""
    ours, theirs = float(model.pixel_kms), float(weights.get(f"{prefix}pixel_kms", model.pixel_kms))
    if abs(ours / theirs - 1) > PIXEL_TOLERANCE:
        raise InputError(f"the model learnt pixels of {theirs:.3g} km/s, and these are {ours:.3g}: {_REMEDY}")
    if isinstance(model.network, PaperNetwork):
        name = f"network.{len(model.network) - 1}.bias"
        bias = model.get_parameter(name)
        learnt = weights.get(prefix + name, bias)
        if len(learnt) != len(bias):
            raise InputError(
                f"the model learnt sightlines of {len(learnt)} pixels, and these have {len(bias)}: {_REMEDY}"
            )
