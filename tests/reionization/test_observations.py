from pathlib import Path

import numpy as np
import pytest

from hpcml.errors import InputError
from hpcml.reionization.files import read_blocks
from hpcml.reionization.noise import NAMED_LEVELS
from hpcml.reionization.observations import Conditions, subtract_floor
from tests.reionization.support import answer, batch_of, calibrated, floor, observe

BAND_NAMES = ("151.0_165.9", "166.0_180.9", "181.0_195.9")


def save_floor(values):
    for name, band in zip(BAND_NAMES, values, strict=True):
        np.savetxt(f"noise_{name}.txt", band)
    return "noise_*.txt"


@pytest.mark.parametrize("noise", NAMED_LEVELS)
def test_every_simulated_observation_passes_the_checks_and_loses_its_floor(make_task, rows, noise):
    task = make_task(noise)
    signal, levels = subtract_floor(observe(task, rows), Conditions(), noise)
    np.testing.assert_allclose(signal.reshape(-1, 1, 10, 10), batch_of(task, rows)["x"], atol=1e-6)
    np.testing.assert_allclose(levels, NAMED_LEVELS[noise], rtol=1e-6)


@pytest.mark.parametrize("noise", NAMED_LEVELS)
def test_every_observation_with_another_noise_floor_is_refused_with_the_right_setting(make_task, rows, noise):
    for spectra in observe(make_task(noise), rows):
        for other in NAMED_LEVELS.keys() - {noise}:
            with pytest.raises(InputError, match=f"use one trained with task.noise={noise}$"):
                subtract_floor(spectra[None], Conditions(), other)


@pytest.mark.parametrize(
    ("noise", "mistake", "cause"),
    [
        ("none", lambda spectra: spectra * 1e6, "looks like mK²"),
        ("none", lambda spectra: spectra / 1e6, "far below any signal"),
        ("ska-100h", lambda spectra: spectra * 1e6, "looks like mK²"),
        ("ska-100h", lambda spectra: spectra.swapaxes(2, 3), "transposed"),
        ("ska-1000h", lambda spectra: spectra.swapaxes(2, 3), "transposed"),
        ("ska-100h", lambda spectra: spectra[:, ::-1], "order of the bands"),
        ("ska-100h", lambda spectra: spectra - spectra.mean(axis=2, keepdims=True), "noise were subtracted"),
        ("ska-100h", lambda spectra: spectra + 0.36 * floor("ska-100h"), "noise floor of about"),
        ("none", lambda spectra: spectra[0], r"shape \(3, 10, 10\)"),
        ("none", lambda spectra: spectra * np.nan, "NaN"),
        ("none", lambda spectra: spectra * 0, "every value is zero"),
    ],
)
def test_gross_mistakes_are_refused_by_name(make_task, rows, noise, mistake, cause):
    for spectra in observe(make_task(noise), rows):
        with pytest.raises(InputError, match=cause):
            subtract_floor(mistake(spectra[None]), Conditions(), noise)


def test_a_users_own_noise_files_are_subtracted_exactly(rows):
    own = 0.4 * floor("ska-100h") * np.linspace(0.95, 1.05, 10)
    signal, levels = subtract_floor(rows["power"][:2].numpy() + own, Conditions(noise=save_floor(own)), "ska")
    np.testing.assert_allclose(signal, rows["power"][:2], atol=1e-6)
    np.testing.assert_allclose(levels, 0.4, rtol=0.01)


@pytest.mark.parametrize(
    ("noise", "cause"),
    [
        (lambda: None, "say which noise"),
        (lambda: "ska-1000h", "about 1..? h, but noise= gives the noise floor of about 1000 h"),
        (lambda: "none", "gives no noise floor, but the model has task.noise=ska"),
        (lambda: "ska100", "is no file, and none of none, ska-100h, ska-1000h"),
        (lambda: save_floor(3 * floor("ska-100h")), "about 33 h, but the model has task.noise=ska"),
        (lambda: save_floor(floor("ska-100h").swapaxes(1, 2)), "looks transposed"),
        (lambda: save_floor(np.full((3, 10, 10), 0.1)), "from the shape of SKA-Low's mean noise"),
    ],
)
def test_noise_that_the_spectra_or_the_model_do_not_have_is_refused(noise, cause):
    with pytest.raises(InputError, match=cause):
        subtract_floor(floor("ska-100h")[None], Conditions(noise=noise()), "ska")


def test_the_challenges_noise_files_are_accepted(reference_data):
    for suffix, level in (("", 1), ("_1000h", 0.1)):
        files = [reference_data / "sdc3b" / f"Pk_PS_averaged_noise_{name}{suffix}.txt" for name in BAND_NAMES]
        power = np.array([list(map(np.loadtxt, files))])
        assert subtract_floor(power, Conditions(noise=files), "ska")[1] == pytest.approx(level, rel=0.03)


def test_only_spectra_unlike_the_training_set_are_called_an_extrapolation(make_task, rows):
    task = make_task()
    model, spectra = calibrated(task, batch_of(task, rows)), observe(task, rows)
    usual = answer(task, model, spectra[:100])
    assert 40 < np.median(usual.table()["percentile"]) < 60
    assert not usual.notes

    spectra[1, :, 3] *= 30
    odd = answer(task, model, spectra[:2])
    assert odd.table()["distance"][3:].min() > usual.table()["distance"].max()
    assert "lie outside the training set" in odd.notes[0]


def test_a_large_file_keeps_its_numbers_and_its_own_floors_in_every_block(rows):
    signal = rows["power"][:5].numpy()
    floors = np.linspace(0.3, 0.9, 5)[:, None, None, None] * floor("ska-100h")
    np.save("floors.npy", floors)

    def subtracted(power):
        np.save("power.npy", power)
        blocks = read_blocks([Path("power.npy")], 2)
        return [subtract_floor(block, Conditions(noise="floors.npy"), "ska")[0] for block in blocks]

    np.testing.assert_allclose(np.concatenate(subtracted(signal + floors)), signal, atol=1e-6)
    for factor, cause in (1e6, "mK²"), (2, "noise floor"):
        power = signal + floors
        power[3] *= factor
        with pytest.raises(InputError, match=f"observation 3.*{cause}"):
            subtracted(power)
