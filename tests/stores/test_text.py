import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from hpcml.errors import InputError
from hpcml.stores import text
from hpcml.stores.text import read_array, read_table


def saved(folder, content):
    path = folder / "table.txt"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    table=arrays(np.float64, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e300, 1e300)),
    separator=st.sampled_from([" ", "   ", "\t", ",", ", ", ";", ",\t"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    preamble=st.sampled_from(["", "\ufeff", "# 1 2 3\n", "% 1 2\n", "Power at 151 MHz\n\nk1,k2,k3\n"]),
)
def test_a_table_reads_back_exactly_however_it_was_saved(
    tmp_path_factory, table, separator, newline, preamble
):
    content = preamble + "".join(separator.join(map(repr, row)) + newline for row in table.tolist())
    result = read_table(saved(tmp_path_factory.mktemp("table"), content))
    np.testing.assert_array_equal(result, table, strict=True)


@pytest.mark.parametrize(
    "content",
    [
        "a;b\n1,5;-2\n300;0,25\n",
        "1,5\t-2\n300\t0,25\n",
        "1,500;-2,000\n300,000;0,250\n",
        '"1.5","-2"\n"300","0.25"\n',
        "1.5,-2,,\n,,,\n300,.25,,\n",
        "1.5,-2 #first row\n300,.25,# second\n",
        '1.5,-2\n"# a comment, as Excel saves it",\n300,.25\n',
        "1.5D0 −2 # first row\n3d2 +0.25",
    ],
)
def test_spreadsheet_and_fortran_spellings_give_the_same_numbers(tmp_path, content):
    assert read_table(saved(tmp_path, content)).tolist() == [[1.5, -2], [300, 0.25]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# nothing\nx y\n", "holds no numbers"),
        ("1 2\n3 nan\n", "line 2, column 2: 'nan'"),
        ("nan nan\n3 4\n", "line 1, column 1: 'nan'"),
        ("1 2\n3 1e999\n", "line 2, column 2: '1e999'"),
        ("O.5 2 3\n4 5 6\n", "line 1, column 1: 'O.5'"),
        ("1,2\n#N/A,4\n", "line 2, column 1: '#N/A'"),
        ("1,2,3\n4,,6\n", "line 2, column 2: the cell is empty"),
        ("1\t2\t3\n4\t\t6\n", "line 2, column 2: the cell is empty"),
        ("1 2\nsecond table\n3 4\n", "line 2, column 1: 'second'"),
        ("1 2 3\n\n4 5\n", "line 3: 2 values, but line 1 has 3"),
        ("1.25e-02\n2.50e-02\n3.75e-02\n5.00e-0", "line 4: the file seems cut short"),
        ("1,234;2\n3;4\n", "line 1: the comma in '1,234' is ambiguous"),
        ('"57,689","1,280.85"\n"2,470",3\n', "line 1: the comma in '57,689' is ambiguous"),
        ("163,5;950\n190,7;2.470\n", "line 2: the point in '2.470' is ambiguous"),
        ('1,2,"two\nlines"\n3,4,a\n', "line 2: a quote has no partner"),
        ("0,1,2\n0.5,0.6,0.7\n", "line 1: 0, 1, 2, ... may be column numbers"),
        ("1 2\n3 4\n".encode("utf-16"), "line 1: not UTF-8"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_file_line_and_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"table\.txt.*{cause}"):
        read_table(saved(tmp_path, content))


@pytest.mark.parametrize("name", ["absent.txt", "absent.npy"])
def test_a_missing_file_is_named(tmp_path, name):
    with pytest.raises(InputError, match=f"{name}: No such file"):
        read_array(tmp_path / name)


@pytest.mark.parametrize(("name", "limit"), [("large.txt", "MAX_TEXT_MIB"), ("large.npy", "MAX_NPY_MIB")])
def test_a_file_over_the_limit_is_refused_unread(tmp_path, monkeypatch, name, limit):
    monkeypatch.setattr(text, limit, 1)
    (tmp_path / name).write_bytes(bytes(2 * 2**20))
    with pytest.raises(InputError, match="2 MiB is over the limit of 1 MiB"):
        read_array(tmp_path / name)


@pytest.mark.parametrize("dtype", [">f8", "<f4", "i2"])
def test_npy_gives_native_float64_in_its_own_shape(tmp_path, dtype):
    values = np.arange(24.0).reshape(2, 3, 4)
    np.save(tmp_path / "a.npy", np.asfortranarray(values, dtype=dtype))
    np.testing.assert_array_equal(read_array(tmp_path / "a.npy"), values, strict=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([{"a": 1}]), "not a whole .npy array of numbers"),
        (np.array([1j]), "complex128, not real numbers"),
        (np.array([[1, np.inf]]), r"\[0, 1\] is inf"),
        (np.zeros((0, 3)), "holds no numbers"),
    ],
)
def test_npy_that_is_not_finite_real_numbers_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        read_array(tmp_path / "a.npy")


@pytest.mark.parametrize("kept_bytes", [0, 20, 500])
def test_truncated_npy_is_refused(tmp_path, kept_bytes):
    path = tmp_path / "a.npy"
    np.save(path, np.ones(100))
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match=r"not a whole \.npy"):
        read_array(path)
