"""The command line: parsing and printing, and nothing else."""

import sys

from hpcml.errors import InputError, RunError


def main() -> None:
    from hpcml.cli.app import app

    try:
        app(prog_name="hpcml")
    except (InputError, RunError, OSError) as error:
        print(f"hpcml: {' '.join(str(error).splitlines())}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
