"""Section 4.3: hot bubbles in a plane of neighbouring sightlines, each of which is read alone."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import torch

from hpcml.engine.draws import Draws
from hpcml.engine.ensemble import Ensemble
from hpcml.forest.paper.cells import Cell
from hpcml.forest.paper.scoring import HeldOutGas, predict

BUBBLES = 4
RADIUS_MPC_H = 40.0


@dataclass(frozen=True)
class BubbleMap:
    cell: Cell
    """Whose temperature and noise it has."""
    size_mpc_h: tuple[float, float]
    """Along the sightlines, and across them."""
    truth: np.ndarray
    predicted: dict[str, np.ndarray]
    """By network. Like the truth, in K, smoothed along the sightlines, with shape (sightlines, pixels)."""


def bubble_mask(along: np.ndarray, across: np.ndarray, box_mpc_h: float, seed: int) -> np.ndarray:
    """True in bubbles that do not touch, shape (across, along). The box is periodic."""

    def apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (first - second + box_mpc_h / 2) % box_mpc_h - box_mpc_h / 2

    for attempt in count():
        x, y = Draws.of(torch.tensor([attempt]), seed).uniform("bubbles", 2, BUBBLES)[0].numpy() * box_mpc_h
        distances = np.hypot(apart(x[:, None], x), apart(y[:, None], y))
        if distances[np.triu_indices(BUBBLES, 1)].min() > 2.5 * RADIUS_MPC_H:
            break
    return (np.hypot(apart(along[:, None], x), apart(across[:, None, None], y)) < RADIUS_MPC_H).any(2)


def bubble_map(gas: HeldOutGas, cell: Cell, networks: dict[str, Ensemble]) -> BubbleMap:
    """Of the test split's first plane."""
    task, facts = gas.task(cell), gas.store.schema.attributes
    rows, spacing, box = facts["plane_rows"], facts["spacing_mpc_h"], facts["box_mpc_h"]
    across = (np.arange(rows) + 0.5) * spacing
    heated = bubble_mask(task.position_mpc_h, across, box, seed=round(cell.temperature_k))
    plane = {name: torch.from_numpy(gas.fields[name][:rows]) for name in task.arrays}
    draws = Draws.of(torch.arange(rows), "bubbles")
    clean = task.observe(plane, torch.from_numpy(heated), draws)
    flux = task.noisy(clean["x"], draws)
    predicted = {name: predict(network, task, flux)["mean"].numpy() for name, network in networks.items()}
    return BubbleMap(cell, (box, rows * spacing), clean["y"].numpy(), predicted)
