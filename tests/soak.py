"""Kill runs at random moments, repeat the command, and compare the results with an undisturbed run's.

python -m tests.soak --kills 100
"""

import argparse
import random
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support import cli, make_store, results, saved_steps, start_cli, toy_recipe, wait_until

# A wide network that saves after every step spends most of its time writing checkpoints.
KEYS = ("model.width=20000", "model.batch_norm=true", "lr=1e-4", "epochs=20", "--seeds", "2")


@dataclass
class Tally:
    kills: int = 0
    during_writes: int = 0
    runs: int = 0


def soak(folder: Path, kills: int, seed: int, cpus: int = 1) -> Tally:
    chance, tally = random.Random(seed), Tally()
    recipe = toy_recipe(folder / "soak.yaml", make_store(folder / "soak.zarr"))
    keys = *KEYS, "--cpus", cpus
    started = time.monotonic()
    cli("train", recipe, *keys, "checkpoint_seconds=999", "--run", folder / "undisturbed")
    lifetime = time.monotonic() - started

    while tally.kills < kills:
        run = folder / f"run-{tally.runs}"
        while True:
            before, leftovers = saved_steps(run), set(run.rglob(".*.partial"))
            command = start_cli("train", recipe, *keys, "checkpoint_seconds=0", "--run", run)
            if tally.kills < kills:
                # One kill in four falls anywhere from the first import on; the rest fall in training.
                if chance.random() < 0.25:
                    time.sleep(chance.uniform(0, lifetime / 2))
                else:
                    wait_until(lambda: saved_steps(run) > before or command.poll() is not None)  # noqa: B023
                    time.sleep(chance.uniform(0, 0.4))
                command.kill()
            stderr = command.communicate()[1]
            if command.returncode == 0:
                break
            assert command.returncode == -9, stderr
            assert saved_steps(run) >= before, "saved work was lost"
            tally.kills += 1
            tally.during_writes += bool(set(run.rglob(".*.partial")) - leftovers)
        assert results(run) == results(folder / "undisturbed"), f"{run} differs"
        tally.runs += 1
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cpus", type=int, default=1, help="with 2, the members train on Ray")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tally = soak(Path(scratch), **vars(arguments))
    print(f"Every run ended bit-identical: {tally}")
