"""Every command and its Python call, at the paper's size and at ten times that.

The small case has 16,000 light cones and 10 members or trials; the large one 160,000 and 100. The light cones
are the full store's, repeated with 1% of jitter. Commands are timed whole, and calls in one warm process.
Memory is the peak of the command's largest process.
"""

import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr

import hpcml
from benchmarks import common
from benchmarks.common import SE_CNN

SLACK = 1.3
"""For noise, on the factor of ten in time."""
MOST_MIB = 512
"""What the large case may take beyond the small one. Its light cones are 183 MiB."""
BUDGET_GIB = 0.008
"""Half of the small case's training examples."""
OWN_SIMULATOR = "def row(rng):\n    return {'x': rng.normal(size=300), 'y': rng.uniform()}\n"


class Step(NamedTuple):
    name: str
    words: str
    call: Callable[[], object]


def steps(scale: int) -> Iterator[Step]:
    """Each uses what those before it left in the working directory."""
    rows, count = 16_000 * scale, 10 * scale

    def simulate(name: str, kind: str, key: str, size: int) -> Step:
        call = partial(hpcml.simulate, kind, f"{name}.zarr", {key: size})
        return Step(f"simulate {name}", f"simulate {kind} {name}.zarr {key}={size}", call)

    def train(command: str, run: str, keys: dict[str, object], **options: int) -> Step:
        words = [f"{key}={value}" for key, value in keys.items()]
        words += [f"--{option} {value}" for option, value in options.items()]
        call = partial(getattr(hpcml, command), SE_CNN, keys, run=run, **options)
        return Step(f"{command} {run}", f"{command} {SE_CNN} {' '.join(words)} --run {run}", call)

    def use(command: str, target: str) -> Step:
        return Step(f"{command} {target}", f"{command} {target}", lambda: getattr(hpcml, command)(target))

    def predict(run: str, file: str, out: str) -> Step:
        words = f"predict {run} {file} --out {out}"
        return Step(f"predict {run} to {Path(out).suffix}", words, lambda: hpcml.predict(run, file, out=out))

    yield simulate("own", "own.py:row", "samples", rows)
    yield simulate("reionization", "reionization", "samples", 64 * scale)
    yield simulate("forest", "forest", "sightlines", 1_600 * scale)
    yield Step(
        "import", "import rows.npz --out rows.zarr", lambda: hpcml.import_files("rows.npz", out="rows.zarr")
    )
    yield use("info", "rows.zarr")
    keys, few = {"data": "rows.zarr", "epochs": 1}, {"data": "few.zarr", "epochs": 3}
    yield train("train", "resident", keys)
    yield train("train", "streamed", keys | {"memory_gib": BUDGET_GIB})
    interrupt(train("train", "interrupted", keys))
    yield use("resume", "interrupted")
    yield train("train", "members", few, seeds=count)
    yield train("sweep", "trials", few, trials=count)
    yield use("status", "members")
    yield from (use("evaluate", run) for run in ("resident", "members"))
    yield from (predict("resident", "power.npy", out) for out in ("rows.csv", "rows.h5"))
    yield predict("members", "few.npy", "few.csv")
    yield from (use("report", run) for run in ("resident", "members", "trials"))


def interrupt(step: Step) -> None:
    """As soon as it has begun to train."""
    command = subprocess.Popen([*common.HPCML, *step.words.split()], stderr=subprocess.DEVNULL)
    while command.poll() is None and not any(Path("interrupted").glob("members/*/metrics.jsonl")):
        time.sleep(0.02)
    command.send_signal(signal.SIGINT)
    command.wait()
    assert hpcml.status("interrupted")[0].state == "interrupted"


def write_inputs(full: Path, rows: int) -> None:
    group = zarr.open_group(full, mode="r")
    power, labels = (
        np.resize(group[name][:], (rows, *group[name].shape[1:])) for name in ("power", "neutral_fraction")
    )
    power *= np.random.default_rng(0).uniform(0.99, 1.01, power.shape)
    np.savez("rows.npz", power=power, neutral_fraction=labels)
    np.savez("few.npz", power=power[:1000], neutral_fraction=labels[:1000])
    np.save("power.npy", power)
    np.save("few.npy", power[:1000])
    hpcml.import_files("few.npz", out="few.zarr")
    Path("own.py").write_text(OWN_SIMULATOR)


def as_command(step: Step) -> tuple[float, float]:
    return common.watch_command(*step.words.split())


def as_call(step: Step) -> float:
    return common.time_call(step.call)


def measure(how: Callable[[Step], Any], full: Path, scale: int) -> dict[str, Any]:
    with common.scratch() as folder, chdir(folder):
        write_inputs(full, 16_000 * scale)
        return {step.name: how(step) for step in steps(scale)}


def main() -> None:
    full, verdicts = common.store("reionization"), common.Verdicts()
    commands, calls = ([measure(how, full, scale) for scale in (1, 10)] for how in (as_command, as_call))
    print(f"{'small and large':28}{'command, s':>14}{'call, s':>14}{'MiB':>14}")
    for name in calls[0]:
        (small, small_mib), (large, large_mib) = (case[name] for case in commands)
        times = small, large, calls[0][name], calls[1][name]
        print(f"{name:28}{''.join(f'{one:7.2f}' for one in times)}{small_mib:7.0f}{large_mib:7.0f}")
        verdicts.require(times[3] <= 10 * SLACK * times[2], f"{name} outgrows its work")
        verdicts.require(large_mib - small_mib <= MOST_MIB, f"{name} takes over {MOST_MIB} MiB more")
    verdicts.finish()


if __name__ == "__main__":
    main()
