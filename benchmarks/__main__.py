"""Run the benchmarks one after another, each in a process of its own. Use a quiet machine."""

import argparse
import subprocess
import sys

NAMES = [
    "forward_model",
    "ensemble",
    "sweep",
    "forest_network",
    "simulator",
    "streaming",
    "checkpoints",
    "ddp",
    "models",
    "commands",
    "many_trials",
    "large_import",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=f"by default {', '.join(NAMES)}")
    missed = []
    for name in parser.parse_args().names:
        print(f"\n== {name}", flush=True)
        if subprocess.run([sys.executable, "-u", "-m", f"benchmarks.{name}"]).returncode:
            missed.append(name)
    sys.exit(f"\nMissed or failed: {', '.join(missed)}" if missed else None)


if __name__ == "__main__":
    main()
