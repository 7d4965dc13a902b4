"""Whether posteriors are as wide as their errors. Draws are (N, draws, P), and the truth is (N, P)."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from sbi.diagnostics import check_tarp, run_sbc, run_tarp
from sbi.diagnostics.sbc import check_uniformity_frequentist
from torch import Tensor

LEVELS = (0.68, 0.95)


class _Drawn:
    """Stands in for the posterior that sbi would sample from. Its `x` is the number of a test example."""

    def __init__(self, draws: Tensor) -> None:
        self.draws = draws

    def sample_batched(self, shape: torch.Size, x: Tensor, **_: Any) -> Tensor:
        return self.draws[x[:, 0].long()].transpose(0, 1)

    def arguments(self) -> dict[str, Any]:
        count, draws, _ = self.draws.shape
        numbers = torch.arange(count, dtype=torch.float64)[:, None]
        return {"xs": numbers, "posterior": self, "num_posterior_samples": draws, "show_progress_bar": False}


@contextmanager
def _repeatable() -> Iterator[None]:
    """sbi breaks ties and picks TARP's reference points at random."""
    with torch.random.fork_rng([]), warnings.catch_warnings():
        torch.default_generator.manual_seed(0)
        warnings.filterwarnings("ignore", "Number of")  # The number of examples stands beside the result.
        yield


@_repeatable()
def ranks(draws: Tensor, truth: Tensor) -> Tensor:
    """Of the truth among the draws, as fractions. They are uniform if all is well (Talts et al. 2018)."""
    counts, _ = run_sbc(truth, **_Drawn(draws).arguments())
    return (counts + torch.rand_like(counts)) / (draws.shape[1] + 1)


@_repeatable()
def tarp(draws: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """Joint coverage, and the credibility that it should equal (Lemos et al. 2023)."""
    return run_tarp(truth, **_Drawn(draws).arguments())


def coverage(fractional_ranks: Tensor, level: float | Tensor) -> Tensor:
    """For each parameter, how often the central interval holds the truth."""
    return ((fractional_ranks - 0.5).abs() < level / 2).double().mean(-2)


@_repeatable()
def measures(draws: Tensor, truth: Tensor, names: Sequence[str]) -> dict[str, float]:
    fractions, count = ranks(draws, truth), draws.shape[1]
    found = {}
    for level in LEVELS:
        key, covered = f"coverage_{level * 100:.0f}", coverage(fractions, level)
        found[key] = float(covered.mean())
        if len(names) > 1:
            found |= {f"{key}_{name}": float(one) for name, one in zip(names, covered, strict=True)}
    p_values = check_uniformity_frequentist((fractions * (count + 1)).floor(), count)
    area, tarp_p = check_tarp(*tarp(draws, truth), len(truth))
    # Bonferroni's correction, so that more parameters do not make a small p-value more likely.
    return found | {"sbc_p": min(1, float(p_values.min()) * len(names)), "tarp_area": area, "tarp_p": tarp_p}
