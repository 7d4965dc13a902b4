"""How well predicted temperature recovers heated patches.

Temperatures are in K, with shape (sightlines, pixels), on periodic sightlines. The truth is smoothed.
"""

import torch
from torch import Tensor

from hpcml.engine.metrics import regression_metrics
from hpcml.forest.patches import Patches

FALSE_ALARMS = 0.01
"""The share of unheated sightlines on which a patch may be claimed."""


def temperature_measures(predicted: Tensor, truth: Tensor) -> dict[str, float]:
    """Errors over all pixels, and that of the best constant: the truth's own median."""
    fractional = (predicted / truth - 1).square().mean(1).sqrt()
    return (
        regression_metrics(predicted, truth)
        | {"constant_mae": float((truth - truth.median()).abs().mean())}
        | _mean_and_scatter("fractional_rms", fractional)
    )


def patch_measures(
    predicted: Tensor, truth: Tensor, unheated: Tensor, patches: Patches, patch_temperature_k: float
) -> dict[str, float]:
    """The paper's score, and what it hides. `unheated` is the prediction for gas with no patches."""
    return (
        _mean_and_scatter("energy_ratio", energy_ratio(predicted, patches, patch_temperature_k))
        | _mean_and_scatter("true_energy_ratio", energy_ratio(truth, patches, patch_temperature_k))
        | {"patch_error": patch_error(predicted, truth, patches)}
        | {"completeness": completeness(predicted, unheated, patches)}
    )


def energy_ratio(temperature: Tensor, patches: Patches, patch_temperature_k: float) -> Tensor:
    """The paper's E/E₀ for each patch, shape (sightlines, patches).

    E sums the temperature outwards from the patch's true centre, each way until it falls below the
    sightline's mean. E₀ is the patch's true width times its temperature.
    """
    pixels = temperature.shape[1]
    mean = temperature.mean(1, keepdim=True)
    energies = []
    for centre in (patches.starts + patches.width // 2).unbind(1):
        from_centre = temperature.gather(1, (centre[:, None] + torch.arange(pixels)) % pixels)
        cool = from_centre < mean
        ahead, behind = cool.cumsum(1) == 0, (cool.flip(1).cumsum(1) == 0).flip(1)
        energies.append((from_centre * ((ahead | behind) & ~cool[:, :1])).sum(1))
    return torch.stack(energies, dim=1) / (patches.width * patch_temperature_k)


def patch_error(predicted: Tensor, truth: Tensor, patches: Patches) -> float:
    """The rms over patches of the fractional error in their mean temperature."""
    ratio = patches.inside(predicted).mean(2) / patches.inside(truth).mean(2)
    return float((ratio - 1).square().mean().sqrt())


def completeness(
    predicted: Tensor, unheated: Tensor, patches: Patches, false_alarms: float = FALSE_ALARMS
) -> float:
    """The share of patches found by a search that claims one on `false_alarms` of unheated sightlines.

    The search averages the predicted temperature over a sliding window as wide as a patch. A patch is found
    if a window whose middle lies inside it passes the threshold.
    """
    hottest = _window_means(unheated, patches.width).amax(1)
    threshold = hottest.quantile(1 - false_alarms, interpolation="higher")
    found = patches.inside(_window_means(predicted, patches.width)).amax(2) > threshold
    return float(found.double().mean())


def _window_means(temperature: Tensor, width: int) -> Tensor:
    """Over `width` pixels about each pixel."""
    sums = torch.cat([temperature, temperature[:, :width]], dim=1).cumsum(1, dtype=torch.float64)
    return (sums[:, width:] - sums[:, :-width]).float().roll(width // 2 + 1, 1) / width


def _mean_and_scatter(name: str, values: Tensor) -> dict[str, float]:
    return {name: float(values.mean()), f"{name}_scatter": float(values.std(correction=0))}
