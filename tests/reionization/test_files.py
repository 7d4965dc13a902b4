from itertools import permutations

import numpy as np
import pytest

from hpcml.errors import InputError
from hpcml.reionization.files import read_blocks, read_spectra

SPECTRA = np.random.default_rng(0).random((2, 3, 10, 10))


def save(folder, names):
    for name, spectrum in zip(names, SPECTRA.reshape(-1, 10, 10), strict=False):
        np.savetxt(folder / name, spectrum)
    return [folder / name for name in names]


@pytest.mark.parametrize(
    "names",
    [
        ["Pk_PS2_151.0_165.9.txt", "Pk_PS2_166.0_180.9.txt", "Pk_PS2_181.0_195.9.txt"],
        ["run_100_151-166MHz_1000h.txt", "run_100_166-181MHz_1000h.txt", "run_100_181-196MHz_1000h.txt"],
        ["early_158MHz.txt", "middle_173.5mhz.txt", "late_188_MHz.txt"],
        ["151.txt", "166.txt", "181.txt"],
    ],
)
def test_frequencies_in_the_names_set_the_bands_in_any_order(tmp_path, names):
    for files in permutations(save(tmp_path, names)):
        np.testing.assert_array_equal(read_spectra(files).power, SPECTRA[:1])


def test_files_without_frequencies_are_triples_in_the_order_given(tmp_path):
    files = save(tmp_path, [f"{letter}_100h.txt" for letter in "fedcba"])
    np.testing.assert_array_equal(read_spectra(files).power, SPECTRA)


def test_interleaved_observations_are_told_apart_by_the_rest_of_their_names(tmp_path):
    files = save(tmp_path, [f"Pk_{band}_{case}.txt" for case in "ab" for band in (151, 166, 181)])
    np.testing.assert_array_equal(read_spectra(sorted(files)).power, SPECTRA)


@pytest.mark.parametrize("array", [SPECTRA, SPECTRA[0]])
def test_one_npy_holds_one_observation_or_many(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(
        read_spectra([tmp_path / "a.npy"]).power, array.reshape(-1, 3, 10, 10), strict=True
    )


def test_blocks_know_their_place_among_all_the_observations(tmp_path):
    np.save(tmp_path / "a.npy", SPECTRA)
    for files in [tmp_path / "a.npy"], save(tmp_path, [f"{letter}.txt" for letter in "abcdef"]):
        blocks = list(read_blocks(files, 1))
        assert [(block.before, block.after) for block in blocks] == [(0, 1), (1, 0)]
        np.testing.assert_array_equal(np.concatenate([block.power for block in blocks]), SPECTRA)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(2, [("true", float, (3, 10, 10)), ("observed", float, (3, 10, 10))]), "not real numbers"),
        (SPECTRA.astype(str), "not real numbers"),
        (SPECTRA * [[[[1]]], [[[np.nan]]]], r"\[1, 0, 0, 0\] is nan"),
    ],
)
def test_a_npy_of_anything_but_finite_numbers_is_refused(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=cause):
        list(read_blocks([tmp_path / "a.npy"], 1))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a.txt", "b.txt"], "got 2 file"),
        (["a_151.txt", "b_151.txt", "a_181.txt"], r"no file for 166-180\.9 MHz"),
        (["a_151.txt", "b.txt", "a_181.txt"], r"b\.txt: its name gives no band"),
        (["a_106.0_120.9.txt", "a_166.txt", "a_181.txt"], "in none of the bands"),
        (["a_151.txt", "a_166.txt", "a_181.txt"] * 2, "given twice"),
    ],
)
def test_files_that_do_not_make_whole_observations_are_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        read_spectra(save(tmp_path, names))


def test_a_file_of_the_wrong_shape_is_named(tmp_path):
    files = save(tmp_path, ["a.txt", "b.txt", "c.txt"])
    np.savetxt(files[1], SPECTRA[0, 0, :9])
    with pytest.raises(InputError, match=r"b\.txt: has shape \(9, 10\)"):
        read_spectra(files)
    np.save(tmp_path / "a.npy", SPECTRA[0].T)
    with pytest.raises(InputError, match=r"a\.npy: has shape \(10, 10, 3\)"):
        read_spectra([tmp_path / "a.npy"])
