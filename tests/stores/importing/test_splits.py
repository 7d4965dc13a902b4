import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcml
from hpcml.stores.importing.splits import at_random
from hpcml.stores.schema import SPLITS
from hpcml.stores.store import Store

ROWS = np.arange(30)


def splits(files, **keys):
    store = Store(hpcml.import_files(files, keys, out="out.zarr", force=True))
    return [store.read("x", store.rows(split)).tolist() if len(store.rows(split)) else [] for split in SPLITS]


@given(
    st.lists(st.integers(0, 30), min_size=3).filter(lambda groups: len(set(groups)) > 2), st.integers(0, 9)
)
def test_groups_stay_whole_and_no_split_is_empty(groups, seed):
    codes = at_random(np.array(groups), (0.8, 0.1, 0.1), seed)
    assert set(codes) == {0, 1, 2}
    assert len(set(zip(groups, codes, strict=True))) == len(set(groups))


def test_splits_at_random_by_group_and_by_file():
    np.savez("a.npz", x=ROWS, site=np.array(list("abcde")).repeat(6))
    train, validation, test = splits("a.npz", fractions=[0.5, 0.2, 0.3])
    assert (len(train), len(validation), len(test)) == (15, 6, 9) and train != list(range(15))
    assert [len({row // 6 for row in rows}) for rows in splits("a.npz", group="site")] == [3, 1, 1]
    for part in range(3):
        np.save(f"part{part}.npy", ROWS[part == ROWS // 10])
    by_file = splits([f"part{part}.npy" for part in range(3)], x="part*", group="file")
    assert sorted(by_file) == ROWS.reshape(3, 10).tolist()


def test_given_splits_are_kept_and_checked():
    fold = np.array(["Train", "val", "test"]).repeat(10)
    np.savez("a.npz", x=ROWS, fold=fold, pair=ROWS // 4, k=ROWS // 6)
    assert splits("a.npz", x="x", split="fold") == ROWS.reshape(3, 10).tolist()
    assert splits("a.npz", x="x", split="test") == [[], [], ROWS.tolist()]
    with pytest.raises(hpcml.InputError, match="in different splits"):
        splits("a.npz", split="fold", group="pair")
    with pytest.raises(hpcml.InputError, match=r"a.npz, k: the value at \[18\] is 3"):
        splits("a.npz", split="k")


def test_names_that_suggest_splits_are_never_mixed_unasked():
    np.savez("a.npz", x_train=ROWS[:20], x_test=ROWS[20:])
    with pytest.raises(hpcml.InputError, match="split=names"):
        splits("a.npz", x="x_*")
    train, validation, test = splits("a.npz", x="x_*", split="names")
    assert (
        test == ROWS[20:].tolist() and len(validation) == 2 and sorted(train + validation) == list(range(20))
    )
