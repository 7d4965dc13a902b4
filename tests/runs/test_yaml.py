import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcml import InputError
from hpcml.runs import yamlio

TRICKY = st.sampled_from(["1e3", "007", "1:00:00", "no", "null", "", "a: b", "1_0", "# x", "-", "1.", "*a"])
SCALARS = (
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False) | st.text() | TRICKY
)


@given(st.dictionaries(st.text(min_size=1) | TRICKY, SCALARS | st.lists(SCALARS, max_size=3), max_size=5))
def test_what_is_written_reads_back(values):
    assert yamlio.parse(yamlio.dump(values), "text") == values


def test_values_mean_what_people_mean(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_bytes("\ufefflr: 1e-3\r\ntime: 1:30:00\r\nnoise: no\r\naccount: 0123\r\n".encode())
    assert yamlio.read_mapping(path) == {"lr": 0.001, "time": "1:30:00", "noise": "no", "account": "0123"}


def test_overrides_are_typed_but_text_stays_text():
    words = ["lr=1e-3", "n=3", "p=null", "model.sizes=[1, 2]", "note=a: $b #c=d", "data=1e3"]
    expected = {"lr": 0.001, "n": 3, "p": None, "model.sizes": [1, 2], "note": "a: $b #c=d", "data": "1e3"}
    assert yamlio.parse_overrides(words) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"lr: 1\nlr: 2", "line 2: .*repeated"),
        (b"lr: 1\n\tepochs: 2", "line 2"),
        (b"a: &a [1]\nb: [*a, *a]", "alias"),
        (b"a: " + b"[" * 100_000, "nested"),
        (b"#" * 300_000, "larger"),
        (b"a: !!python/object/apply:os.getcwd []", "line 1"),
        (b"lr=1", "key: value"),
        ("lr: 1".encode("utf-16"), "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(InputError, match=f"bad.yaml.*{cause}"):
        yamlio.read_mapping(tmp_path / "bad.yaml")
