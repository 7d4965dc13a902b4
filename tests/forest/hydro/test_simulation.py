import numpy as np
import pytest
import torch
import zarr

import hpcml
from hpcml.forest.forward import optical_depth
from hpcml.forest.hydro.box import Snapshot
from hpcml.forest.simulation import ForestSimulation

SMALL = {"simulator": "hydro", "cells": 32, "box_mpc_h": 2, "redshift": 4, "sightlines": 384}
ONE_CORE = hpcml.Profile(cpus_per_node=1)


def test_a_store_has_a_box_for_each_split_and_trains_the_general_network():
    path = hpcml.simulate("forest", "hydro.zarr", SMALL | {"mean_flux": 0.6}, on=ONE_CORE).path
    info, group = hpcml.info(path), zarr.open(path, mode="r")
    assert info.splits == {"train": 128, "validation": 128, "test": 128}
    gas = (torch.from_numpy(group[name][:128]) for name in ("tau_real", "velocity", "temperature"))
    flux = optical_depth(*gas, info.schema.attributes["pixel_kms"]).neg().exp()
    assert float(flux.mean()) == pytest.approx(0.6, abs=1e-4)

    # H(z) / (1 + z) is 118.4 h km/s/Mpc at z = 4.
    attributes = info.schema.attributes
    assert attributes["pixel_kms"] * 4096 / attributes["box_mpc_h"] == pytest.approx(118.4, rel=0.002)
    tau, density, temperature = (group[name][0] for name in ("tau_real", "density", "temperature"))
    equilibrium = (tau / density**2 * temperature**0.7)[temperature < 15_000]
    assert equilibrium.max() < 1.06 * equilibrium.min()

    again = ForestSimulation.of(info.schema.parameters).generate(256, 384, "cpu")
    np.testing.assert_array_equal(again["density"], group["density"][256:])
    assert not np.array_equal(group["density"][0], group["density"][128])
    run = hpcml.train("forest/general", {"data": path, "epochs": 1}, on=ONE_CORE)
    assert np.isfinite(hpcml.evaluate(run, {"task.vary": False}).metrics["mae"])


def test_a_sightline_is_periodic_and_its_velocity_is_along_it():
    simulation = ForestSimulation.of(SMALL)
    waves = 2 * np.pi * np.indices((32, 32, 32)) / 32
    potential, gradient = np.sin(waves).sum(0), np.cos(waves) * 2 * np.pi / SMALL["box_mpc_h"]
    snapshot = Snapshot(np.exp(potential), np.ones_like(potential), gradient)
    pixel_mpc_h = simulation.attributes["box_mpc_h"] / 4096
    for seed in range(6):
        density, _, velocity = simulation.sightline(snapshot, np.random.default_rng(seed))
        slope = np.log(np.roll(density, -1) / np.roll(density, 1)) / (2 * pixel_mpc_h)
        np.testing.assert_allclose(velocity, slope, atol=0.04)
        assert np.abs(density[:32] - density[32:64]).max() > 0.1


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (SMALL | {"sightlines": 256}, "each split needs a box"),
        (SMALL | {"sightlines": 400}, "multiple of 128"),
        (SMALL | {"box_mpc_h": 5}, "only up to box_mpc_h=2.56"),
        (SMALL | {"cells": 100}, "cells=100"),
        (SMALL | {"t0_k": 1e4}, "unknown key 't0_k'"),
        ({"simulator": "hydra"}, "'hydro'"),
    ],
)
def test_keys_that_do_not_suit_it_are_refused(keys, cause):
    with pytest.raises(hpcml.InputError, match=cause):
        hpcml.simulate("forest", "hydro.zarr", keys)
