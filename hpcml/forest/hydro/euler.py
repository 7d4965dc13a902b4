"""The Euler equations of a monatomic gas on a periodic grid: MUSCL-Hancock steps with HLLC fluxes.

Gas is float32, (5, N, N, N): density, three velocities and pressure. A sweep along one axis works on
strips of `LANES` lines side by side, flattened, so that each loop vectorises. A strip's first velocity is
the one along it. Unsigned indices spare numba a check for negative ones.
"""

import math

import numba
import numpy as np
from numpy import float32 as f32
from numpy import uintp

LANES = 32
"""N is a multiple of this."""
DENSITY, VELOCITIES, PRESSURE = 0, slice(1, 4), 4
GAMMA = f32(5 / 3)
_GHOSTS = 2 * LANES
_ZERO, _HALF, _ONE = f32(0), f32(0.5), f32(1)
_ENERGY = f32(1.5)
"""Thermal energy over pressure."""
_FLOOR = f32(0.05)
"""No step leaves a cell or a face with less than this share of its density or pressure."""
_SHOCK = f32(0.5)
"""Flow counts as shocked if it converges across a cell at this share of the speed of sound."""

compiled = numba.njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
inlined = numba.njit(inline="always", error_model="numpy", fastmath=True)


def sweep(gas: np.ndarray, axis: int, ratio: float) -> None:
    """Advance in place along one axis. `ratio` is the time step over a cell's side."""
    order = (DENSITY, *(1 + (axis + turn) % 3 for turn in range(3)), PRESSURE)
    # Lanes lie along the last axis, which is contiguous, unless the sweep does.
    planes = gas.transpose(*((2, 0, 1, 3), (1, 0, 2, 3), (1, 0, 3, 2))[axis])
    _sweep(planes, order, f32(ratio))


@compiled
def _sweep(planes: np.ndarray, order: tuple[int, ...], ratio: f32) -> None:
    """`planes` is (planes, fields, cells along the sweep, lines)."""
    cells = len(planes)
    strip = np.empty((5, (cells + 4) * LANES), f32)
    for plane, block in np.ndindex(cells, cells // LANES):
        lines = planes[plane, :, :, block * LANES : (block + 1) * LANES]
        for field, cell in np.ndindex(5, cells + 4):
            row, start = lines[order[field], (cell - 2) % cells], cell * LANES
            for lane in range(LANES):
                strip[field, uintp(start + lane)] = row[lane]
        new = _advance(strip, ratio)
        for field, cell in np.ndindex(5, cells):
            row, start = lines[order[field], cell], _GHOSTS + cell * LANES
            for lane in range(LANES):
                row[lane] = new[field, uintp(start + lane)]


@compiled
def _advance(strip: np.ndarray, ratio: f32) -> np.ndarray:
    near, far = np.empty_like(strip), np.empty_like(strip)
    _waves(strip[DENSITY], strip[1], strip[PRESSURE], near, far, ratio)
    for across in (2, 3):
        _carried(strip[across], strip[1], near[across], far[across], ratio)
    return _updated(strip, _fluxes(near, far), ratio)


@inlined
def _slope(values: np.ndarray, cell: int) -> f32:
    """With the monotonised central limiter."""
    behind = values[uintp(cell)] - values[uintp(cell - LANES)]
    ahead = values[uintp(cell + LANES)] - values[uintp(cell)]
    size = min(abs(behind + ahead) * _HALF, f32(2) * min(abs(behind), abs(ahead)))
    return (size if behind > 0 else -size) if behind * ahead > 0 else _ZERO


@compiled
def _waves(
    rho: np.ndarray, u: np.ndarray, p: np.ndarray, near: np.ndarray, far: np.ndarray, ratio: f32
) -> None:
    """Density, velocity and pressure at each cell's two faces, half a step on."""
    for cell in range(LANES, len(rho) - LANES):
        i = uintp(cell)
        d_rho, d_u, d_p = _HALF * _slope(rho, cell), _HALF * _slope(u, cell), _HALF * _slope(p, cell)
        mid, least = rho[i] - ratio * (u[i] * d_rho + rho[i] * d_u), _FLOOR * rho[i]
        near[DENSITY, i], far[DENSITY, i] = max(mid - d_rho, least), max(mid + d_rho, least)
        mid = u[i] - ratio * (u[i] * d_u + d_p / rho[i])
        near[1, i], far[1, i] = mid - d_u, mid + d_u
        mid, least = p[i] - ratio * (u[i] * d_p + GAMMA * p[i] * d_u), _FLOOR * p[i]
        near[PRESSURE, i], far[PRESSURE, i] = max(mid - d_p, least), max(mid + d_p, least)


@compiled
def _carried(values: np.ndarray, u: np.ndarray, near: np.ndarray, far: np.ndarray, ratio: f32) -> None:
    """The same for what only moves with the flow."""
    for cell in range(LANES, len(values) - LANES):
        i, change = uintp(cell), _HALF * _slope(values, cell)
        mid = values[i] - ratio * u[i] * change
        near[i], far[i] = mid - change, mid + change


@compiled
def _fluxes(near: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Through each far face: of mass, three momenta, all energy, thermal energy, and volume."""
    flux = np.empty((7, near.shape[1]), f32)
    for cell in range(LANES, near.shape[1] - _GHOSTS):
        i, j = uintp(cell), uintp(cell + LANES)
        rho_l, u_l, v_l, w_l, p_l = far[0, i], far[1, i], far[2, i], far[3, i], far[4, i]
        rho_r, u_r, v_r, w_r, p_r = near[0, j], near[1, j], near[2, j], near[3, j], near[4, j]
        sound_l, sound_r = math.sqrt(GAMMA * p_l / rho_l), math.sqrt(GAMMA * p_r / rho_r)
        slowest, fastest = min(u_l - sound_l, u_r - sound_r), max(u_l + sound_l, u_r + sound_r)
        mass_l, mass_r = rho_l * (slowest - u_l), rho_r * (fastest - u_r)
        contact = (p_r - p_l + mass_l * u_l - mass_r * u_r) / (mass_l - mass_r)

        # The face sees the upwind gas, behind its outer wave unless the flow is supersonic.
        left, supersonic = contact > 0, (slowest > 0) | (fastest < 0)
        rho, u, p = rho_l if left else rho_r, u_l if left else u_r, p_l if left else p_r
        v, w, wave = v_l if left else v_r, w_l if left else w_r, slowest if left else fastest
        speed = u if supersonic else contact
        squeeze = (wave - u) / (wave - speed)
        pressure = p + rho * (wave - u) * (speed - u)
        work = (speed - u) * (rho * speed + p / (wave - u))
        energy = squeeze * (_ENERGY * p + _kinetic(rho, u, v, w) + work)
        mass = rho * squeeze * speed
        flux[0, i], flux[1, i], flux[2, i], flux[3, i] = mass, mass * speed + pressure, mass * v, mass * w
        flux[4, i], flux[5, i], flux[6, i] = (energy + pressure) * speed, _ENERGY * p * squeeze * speed, speed
    return flux


@compiled
def _updated(strip: np.ndarray, flux: np.ndarray, ratio: f32) -> np.ndarray:
    new = np.empty_like(strip)
    for cell in range(_GHOSTS, strip.shape[1] - _GHOSTS):
        i, behind, ahead = uintp(cell), uintp(cell - LANES), uintp(cell + LANES)
        rho, u, v, w, p = strip[0, i], strip[1, i], strip[2, i], strip[3, i], strip[4, i]
        new_rho = max(rho + ratio * (flux[0, behind] - flux[0, i]), _FLOOR * rho)
        new_u = (rho * u + ratio * (flux[1, behind] - flux[1, i])) / new_rho
        new_v = (rho * v + ratio * (flux[2, behind] - flux[2, i])) / new_rho
        new_w = (rho * w + ratio * (flux[3, behind] - flux[3, i])) / new_rho

        # In cold, fast gas the heat is a small difference of large energies. So it is followed by
        # itself, and only a shock takes it from their sum.
        total = _ENERGY * p + _kinetic(rho, u, v, w) + ratio * (flux[4, behind] - flux[4, i])
        expansion = ratio * (flux[6, i] - flux[6, behind]) * _HALF / _ENERGY
        adiabatic = _ENERGY * p * (_ONE - expansion) + ratio * (flux[5, behind] - flux[5, i])
        adiabatic /= max(_ONE + expansion, _HALF)
        converging = strip[1, behind] - strip[1, ahead]
        shocked = converging * abs(converging) * rho > _SHOCK * _SHOCK * GAMMA * p
        heat = max(adiabatic, total - _kinetic(new_rho, new_u, new_v, new_w)) if shocked else adiabatic

        new[0, i], new[1, i], new[2, i], new[3, i] = new_rho, new_u, new_v, new_w
        new[PRESSURE, i] = max(heat / _ENERGY, _FLOOR * p)
    return new


@inlined
def _kinetic(rho: f32, u: f32, v: f32, w: f32) -> f32:
    return _HALF * rho * (u * u + v * v + w * w)
