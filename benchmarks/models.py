"""Every recipe on a small and a large store: the time of an epoch, and of scoring and predicting.

All are Python calls in one warm process, with the whole machine. The large store has ten times the rows.
"""

from pathlib import Path

import numpy as np
import torch
import zarr

import hpcml
from benchmarks import common
from hpcml.forest.forward import optical_depth
from hpcml.reionization import noise
from hpcml.runs.folder import Run
from hpcml.stores.store import Store

ROWS = {"reionization": (1_500, 15_000), "forest": (409, 4_090)}
SLACK = 1.3
"""For noise, on the factor of ten."""


def stores(kind: str, folder: Path) -> list[Path]:
    if kind == "forest":
        return [common.store(kind, sightlines=rows) for rows in ROWS[kind]]
    full = zarr.open_group(common.store(kind), mode="r")
    for rows in ROWS[kind]:
        np.savez(
            folder / "rows.npz", **{name: array[:rows] for name, array in full.arrays() if name != "split"}
        )
        hpcml.import_files(folder / "rows.npz", out=folder / f"{rows}.zarr")
    return [folder / f"{rows}.zarr" for rows in ROWS[kind]]


def observations(recipe: str, store: Path) -> tuple[np.ndarray, dict[str, object]]:
    """A tenth as many as the store has rows, and the keys that describe them."""
    opened = Store(store)
    rows = np.arange(opened.schema.rows // 10)
    if recipe.startswith("forest/"):
        fields = (
            torch.from_numpy(opened.read(name, rows)) for name in ("tau_real", "velocity", "temperature")
        )
        facts = {name: opened.schema.attributes[name] for name in ("pixel_kms", "redshift")}
        flux = (-optical_depth(*fields, facts["pixel_kms"])).exp().numpy()
        return flux, facts | {"periodic": True} if recipe == "forest/general" else {}
    if recipe == "reionization/sdc3b":
        return opened.read("power", rows) + noise.FLOOR_100H[:, None], {"noise": "ska-100h"}
    return opened.read("power", rows), {}


def measure(recipe: str, store: Path) -> dict[str, float]:
    keys = {"data": store, "epochs": 1}
    keys |= {} if "/" in recipe else {"task.x": "power", "task.y": "neutral_fraction"}
    observed, conditions = observations(recipe, store)
    with common.scratch() as folder:
        run = Run(hpcml.train(recipe, keys, run=folder))
        return {
            "epoch": run.members()[0].record().seconds,
            "evaluate": common.time_call(lambda: hpcml.evaluate(folder)),
            "predict": common.time_call(lambda: hpcml.load(folder).predict(observed, **conditions)),
        }


def main() -> None:
    verdicts = common.Verdicts()
    print(f"{'seconds':28}{'epoch':>14}{'evaluate':>14}{'predict':>14}")
    with common.scratch() as folder:
        data = {kind: stores(kind, Path(folder)) for kind in ROWS}
        for recipe in sorted(hpcml.recipes().keys() - {"forest/paper-literal"}):
            kind = "forest" if recipe.startswith("forest/") else "reionization"
            _warm_up, small, large = (measure(recipe, data[kind][size]) for size in (0, 0, 1))
            print(f"{recipe:28}" + "".join(f"{small[name]:7.2f}{large[name]:7.2f}" for name in small))
            for name in small:
                verdicts.require(
                    large[name] <= 10 * SLACK * small[name], f"{recipe}: {name} outgrows its work"
                )
    verdicts.finish()


if __name__ == "__main__":
    main()
