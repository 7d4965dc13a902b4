"""What `sources=varied` draws: the ways in which reionization codes, and their users' pipelines, differ."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np

from hpcml.reionization.simulator import halos
from hpcml.reionization.simulator.sources import Sources, draw_sources
from hpcml.reionization.simulator.spectrum import Window

Scheme = Literal["density", "sources", "conserving"]
Filter = Literal["sharp-k", "top-hat", "exponential"]

_HALO_BEND = -0.22
"""`History.bend` of the mass in halos. It is within 0.07 of this for nine in ten of the prior's galaxies."""


class _Habits(NamedTuple):
    """A scheme's share of all rows, and then the chance that its rows have each habit."""

    share: float
    coarse: float
    """Cells about as large as ours."""
    mass_cut: float
    shielding: float
    evolved_infall: float
    accumulating: float
    """Halos set the rate of emission, and not its total."""
    evolving: float
    """Feedback, or galaxies that change with time."""


_HABITS: dict[Scheme, _Habits] = {
    "density": _Habits(
        0.3, coarse=0.7, mass_cut=0.12, shielding=0.08, evolved_infall=0.9, accumulating=0, evolving=0.15
    ),
    "sources": _Habits(
        0.45, coarse=0.3, mass_cut=0.3, shielding=0.2, evolved_infall=0.65, accumulating=0.15, evolving=0.25
    ),
    "conserving": _Habits(
        0.25, coarse=0.1, mass_cut=0.3, shielding=0.2, evolved_infall=0.2, accumulating=0.7, evolving=0.35
    ),
}


@dataclass(frozen=True)
class Physics:
    """One imagined code and its settings. Several rows share it, and its density field."""

    sources: Sources
    min_halo_msun: float
    """Lighter halos are dark, as if an N-body run did not resolve them."""
    quenched_msun: float
    """Heavier halos fade: feedback stops their stars, and a small box has few of them."""
    clustering: float
    """Scales the overdensity that halos respond to: the error in their bias."""
    discrete: bool
    """Whether halos are counted, with shot noise, or are a smooth field."""
    luminosity_scatter: float
    """Of ln(photons) at a given halo mass. A duty cycle has the same effect."""

    sigma_8_ratio: float
    assignment_cells: float
    """How far a code's grid spreads gas and halos, as an rms along an axis. Cloud-in-cell has 0.5."""
    fixed_amplitudes: bool
    """Whether only the phases are random, which gives the small sample variance of a larger field."""

    scheme: Scheme
    """An excursion set on the smoothed density or on the smoothed photons, or photon-conserving fronts."""
    filter: Filter
    reach_mpc: float
    """The largest sphere, or the mean free path."""
    recombination_index: float
    """Gas takes (1 + δ) to this power in photons to ionise. It is 1 without recombinations."""
    sink_scatter: float
    """Of the logarithm of that number, from clumps within a cell."""
    partial: float
    """The share of its own photons that ionises part of a cell outside the bubbles."""
    front_width: float
    """The range of ln(photons) over which a bubble's edge crosses a cell."""
    inside_out: float
    """How much denser than its cell the first gas to be ionised is, less 1."""
    residual: float
    """x_HI that shields itself inside bubbles, at the mean density."""

    velocity_ratio: float
    """The velocity gradient over that of linear theory on large scales, and 0 in real space."""
    evolved_infall: bool
    """Whether that theory is applied to the evolved density, as in 21cmFAST, which weakens it in voids."""
    gradient_step_cells: float
    """Codes take that gradient by central differences on their own grid, which damps it at high k∥."""
    max_gradient: float
    """The cap on |dv/dr| / H."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        scheme = _pick(rng, {name: habits.share for name, habits in _HABITS.items()})
        habits = _HABITS[scheme]
        filters: dict[Filter, float] = (
            {"sharp-k": 0.8, "top-hat": 0.2}
            if scheme == "density"
            else {"sharp-k": 0.25, "top-hat": 0.35, "exponential": 0.4}
        )
        max_gradient = _pick(rng, {0.2: 0.5, 0.5: 0.5})
        # A finer grid has steeper gradients, so the usual cap takes up to a quarter off their large scales.
        weakest_ratio = 0.75 if max_gradient == 0.2 else 0.92
        # The side of the code's cell over that of ours, which sets several of its habits at once.
        coarseness = rng.uniform(0.85, 1.15) if rng.random() < habits.coarse else rng.uniform(0.2, 0.85)
        # A finer grid turns part of our partial ionisation into small bubbles, in the denser gas.
        partial = (0.7 + 0.3 * coarseness) * rng.lognormal(0, 0.1)
        return cls(
            sources=draw_sources(rng),
            min_halo_msun=_sometimes(rng, habits.mass_cut, _log_uniform(rng, 1e8, 2e10)),
            quenched_msun=_log_uniform(rng, 3e11, 4e12),
            clustering=rng.lognormal(0, 0.05 if scheme == "density" else 0.08),
            discrete=rng.random() < 0.8,
            luminosity_scatter=_sometimes(rng, 0.7, rng.uniform(0, 1.2)),
            sigma_8_ratio=rng.lognormal(0, 0.025),
            assignment_cells=_sometimes(rng, 0.9, coarseness * rng.uniform(0.42, 0.55)),
            fixed_amplitudes=rng.random() < 0.5,
            scheme=scheme,
            filter=_pick(rng, filters),
            reach_mpc=_log_uniform(rng, 8, 40) if scheme == "density" else _log_uniform(rng, 10, 80),
            recombination_index=1 + _sometimes(rng, 0.5, rng.uniform(0, 0.8)),
            sink_scatter=_sometimes(rng, 0.3, rng.uniform(0, 0.25)),
            partial=_pick(rng, {partial: 0.85, rng.uniform(0.3, 1.4): 0.15}),
            front_width=rng.uniform(0.01, 0.4),
            inside_out=max(1 - coarseness, 0) * rng.uniform(0, 0.35),
            residual=_sometimes(rng, habits.shielding, rng.uniform(0, 0.03)),
            velocity_ratio=_sometimes(rng, 0.85, rng.uniform(weakest_ratio, 1.08)),
            evolved_infall=rng.random() < habits.evolved_infall,
            gradient_step_cells=_sometimes(rng, 0.75, coarseness * rng.uniform(0.9, 1.2)),
            max_gradient=max_gradient,
        )

    def efficiency(self) -> np.ndarray:
        """ζ at `halos.MASSES_MSUN`."""
        bright = (self.min_halo_msun <= halos.MASSES_MSUN) / (
            1 + (halos.MASSES_MSUN / self.quenched_msun) ** 2
        )
        return self.sources.efficiency() * bright


@dataclass(frozen=True)
class History:
    """x_HI against time, which is counted in bands from the centre of the middle one."""

    middle: float
    """x_HI at time 0."""
    rate: float
    """The rise in ln(photons) over one band."""
    bend: float
    """The fractional change in that rate over one band."""
    tail: float
    """x_HI = (1 - photons / tail) to this power: 1 ends abruptly, and more lingers as sinks take over."""

    @classmethod
    def draw(cls, rng: np.random.Generator, halo_rate: float, scheme: Scheme) -> Self:
        """Most codes tie their photons to the halos. Feedback and evolving galaxies loosen that tie."""
        # The time integral of the mass in halos rises faster than that mass does.
        rate = halo_rate + _sometimes(rng, _HABITS[scheme].accumulating, rng.uniform(0.07, 0.25))
        rate_scatter, bend_scatter = (0.35, 0.15) if rng.random() < _HABITS[scheme].evolving else (0.1, 0.05)
        return cls(
            middle=_pick(
                rng, {0.99 - 0.98 * rng.random() ** 1.25: 0.95, _log_uniform(rng, 1e-3, 0.05): 0.05}
            ),
            rate=float(np.clip(rate * rng.lognormal(0, rate_scatter), 0.08, 1.5)),
            bend=float(np.clip(rng.normal(_HALO_BEND, bend_scatter), -0.6, 0.5)),
            tail=_log_uniform(rng, 1, 4),
        )

    def neutral_fraction(self, time: np.ndarray) -> np.ndarray:
        growth = np.exp(self.rate * time * (1 + self.bend * time / 2))
        return np.maximum(1 - (1 - self.middle ** (1 / self.tail)) * growth, 0) ** self.tail


def draw_finished(rng: np.random.Generator, rows: int) -> np.ndarray:
    """Which rows were fully ionised before the first band, and so have no signal.

    Without them, a model reads pure noise as the faint signal of a mostly neutral universe.
    """
    return rng.spawn(1)[0].random(rows) < 0.01


@dataclass(frozen=True)
class Pipeline:
    """How one row's spectra are measured."""

    window: Window
    depth_ratio: float
    """Scales the bands' depth. Modes in k∥ lie close to bin edges, so 2% can move one to the next bin."""
    views: int
    """Light cones through the box that are averaged, as in a wider field."""
    bands_aligned: bool
    """Whether the bands show the same gas, as they do when a light cone repeats a box one band deep."""
    blur_cells2: tuple[float, float]
    """Power is scaled by exp(-k² × this), along and across the line of sight. Below 0 it undoes aliasing."""
    gains: tuple[float, ...]
    """Of each band's power: cosmology, conventions and gas that is not quite hot."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> Self:
        blur = rng.uniform(-0.04, 0.05)
        # Moving cells by their velocities, and interpolating them to channels, smooth along the line alone.
        resampling = _sometimes(rng, 0.5, rng.uniform(0, 0.12))
        return cls(
            window=_pick(rng, {"hann": 0.65, "blackman": 0.15, "none": 0.2}),
            depth_ratio=rng.uniform(0.97, 1.03),
            views=_pick(rng, {1: 0.6, 2: 0.15, 4: 0.25}),
            bands_aligned=rng.random() < 0.4,
            blur_cells2=(blur + resampling + rng.normal(0, 0.015), blur),
            gains=tuple(rng.lognormal(0, 0.05) * rng.lognormal(0, 0.015, 3)),
        )


def _pick[T](rng: np.random.Generator, chances: dict[T, float]) -> T:
    return list(chances)[rng.choice(len(chances), p=list(chances.values()))]


def _sometimes(rng: np.random.Generator, chance: float, value: float) -> float:
    return value if rng.random() < chance else 0.0


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()
