import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcml.forest.hydro.euler import sweep


def totals(gas):
    density, *velocities, pressure = gas.astype(float)
    energy = 1.5 * pressure + density * sum(v**2 for v in velocities) / 2
    return np.array([field.mean() for field in (density, *(density * v for v in velocities), energy)])


@settings(max_examples=10)
@given(st.integers(0, 2), st.integers(0, 99))
def test_a_sweep_keeps_mass_and_momentum(axis, seed):
    gas = np.random.default_rng(seed).uniform(0.5, 1.5, (5, 32, 32, 32)).astype(np.float32)
    before = gas.copy()
    sweep(gas, axis, 0.1)
    assert np.abs(gas - before).mean() > 0.01
    np.testing.assert_allclose(totals(gas)[:4], totals(before)[:4], rtol=1e-6)


@pytest.mark.parametrize("axis", range(3))
def test_streams_that_collide_meet_the_jump_conditions_of_a_strong_shock(axis):
    gas = np.zeros((5, 64, 64, 64), np.float32)
    lines = np.moveaxis(gas, 1 + axis, 3)
    lines[0], lines[4] = 1, 1e-3
    lines[1 + axis] = np.where(np.arange(64) < 32, 1, -1)
    for _ in range(60):
        sweep(gas, axis, 0.3)
    # Each front has moved 6 cells, at a third of the streams' speed.
    density, pressure = lines[0, 5, 7], lines[4, 5, 7]
    assert density[[28, 29, 34, 35]] == pytest.approx(4, rel=0.05)
    assert pressure[28:36] == pytest.approx(4 / 3, rel=0.05)
    assert density[[23, 40]] == pytest.approx(1, rel=0.02)


def test_a_sound_wave_in_fast_gas_stays_adiabatic_and_moves_at_the_right_speed():
    def wave(shift):
        return 0.01 * np.sin(2 * np.pi * (np.arange(64) - shift) / 64)

    gas = np.zeros((5, 64, 64, 64), np.float32)
    gas[0], gas[3], gas[4] = 1 + wave(0), 19 + wave(0), 0.6 * (1 + wave(0)) ** (5 / 3)
    for _ in range(400):
        sweep(gas, 2, 0.04)
    np.testing.assert_allclose(gas[0, 0, 0], 1 + wave(20 * 16), atol=1e-3)
    np.testing.assert_allclose(gas[4] / gas[0] ** (5 / 3), 0.6, rtol=1e-3)
