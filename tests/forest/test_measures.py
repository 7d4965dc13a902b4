import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcml.engine.draws import Draws
from hpcml.forest import measures
from hpcml.forest.patches import Patches


def heated(patches, pixels=100, hot=30_000.0, cool=10_000.0):
    return torch.where(patches.mask(pixels), hot, cool)


def test_a_sharp_patch_holds_its_own_energy_even_across_the_ends():
    patches = Patches(torch.tensor([[95, 40]]), 10)
    assert measures.energy_ratio(heated(patches), patches, 30_000).tolist() == [[1, 1]]


def test_energy_is_over_the_true_width_and_is_zero_for_a_missed_patch():
    patches, found = Patches(torch.tensor([[10, 60]]), 10), Patches(torch.tensor([[5]]), 20)
    assert measures.energy_ratio(heated(found, hot=24_000.0), patches, 30_000)[0].tolist() == pytest.approx(
        [1.6, 0]
    )


@settings(deadline=None, derandomize=True, max_examples=15)
@given(seed=st.integers(0, 999), width=st.integers(1, 20))
def test_energy_is_as_a_walk_from_the_centre_finds_it(seed, width):
    draws = Draws.of(torch.arange(1), seed)
    patches = Patches.draw(draws, 50, width, gap=2)
    temperature = heated(patches, 50) + 20_000 * draws.uniform("noise", 50)
    line, ratios = temperature[0], measures.energy_ratio(temperature, patches, 30_000)[0]
    for centre, ratio in zip((patches.starts[0] + width // 2).tolist(), ratios, strict=True):
        reached = set()
        for step in (1, -1):
            pixel = centre
            while line[pixel % 50] >= line.mean():
                reached.add(pixel % 50)
                pixel += step
        assert ratio == pytest.approx(float(line[[*reached]].sum()) / (width * 30_000), rel=1e-5)


def test_patch_error_scores_each_patch_alone_and_nothing_outside():
    patches = Patches(torch.tensor([[10, 60]]), 10)
    truth = heated(patches)
    predicted = torch.zeros_like(truth)
    predicted[0, 10:20], predicted[0, 60:70] = 33_000, 27_000
    assert measures.patch_error(predicted, truth, patches) == pytest.approx(0.1)


def test_the_threshold_lets_one_unheated_sightline_in_a_hundred_through():
    level = torch.arange(1000.0)[:, None].expand(-1, 100)
    patches = Patches(torch.full((1000, 1), 30), 10)
    assert measures.completeness(level, level, patches) == pytest.approx(0.01, abs=0.0011)


@pytest.mark.parametrize(("shift", "expected"), [(0, 1), (4, 1), (-4, 1), (7, 0), (-7, 0)])
def test_heat_in_the_wrong_place_is_not_a_detection(shift, expected):
    patches = Patches(torch.tensor([[96]]), 11)
    predicted = heated(patches).roll(shift, 1)
    assert measures.completeness(predicted, torch.full((5, 100), 29_000.0), patches) == expected


def test_the_constant_to_beat_is_the_median():
    truth = torch.tensor([[1.0, 2, 3, 4, 100]])
    found = measures.temperature_measures(truth + 2, truth)
    assert (found["mae"], found["constant_mae"]) == pytest.approx((2, 101 / 5))


def test_fractional_error_is_an_rms_for_each_sightline():
    truth = torch.full((2, 4), 1e4)
    found = measures.temperature_measures(truth * torch.tensor([[1.1, 0.9] * 2, [1.3, 0.7] * 2]), truth)
    assert (found["fractional_rms"], found["fractional_rms_scatter"]) == pytest.approx((0.2, 0.1))
