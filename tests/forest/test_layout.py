from itertools import combinations

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hpcml.forest.layout import SPACING_MPC_H, Layout


@settings(deadline=None, derandomize=True)
@given(st.integers(16, 600) | st.integers(16, 100_000))
@example(65_536)
def test_splits_are_slabs_with_a_gap_between_them(sightlines):
    layout = Layout(sightlines)
    x, y = layout.positions(np.arange(sightlines))
    assert len(np.unique(x * layout.cells + y)) == sightlines
    assert max(x.max(), y.max()) < layout.cells

    splits = layout.splits()
    assert all(len(rows) > 0 for rows in splits.values())
    assert sum(map(len, splits.values())) > 0.8 * sightlines
    for first, second in combinations(splits.values(), 2):
        apart = np.abs(np.subtract.outer(np.unique(x[first]), np.unique(x[second])))
        assert np.minimum(apart, layout.cells - apart).min() * SPACING_MPC_H >= 12.5


def test_the_full_grid_has_room_for_the_papers_subset():
    splits = Layout(65_536).splits()
    assert len(splits["train"]) >= 20_000
    assert min(len(splits["validation"]), len(splits["test"])) >= 5_000


def test_a_small_store_wastes_no_rows():
    assert sorted(np.concatenate(list(Layout(4096).splits().values()))) == list(range(4096))
