"""The command line: parsing and printing, and nothing else."""

import sys
from typing import NoReturn

from typer import TyperException

from hpcml.cli.app import app
from hpcml.errors import InputError, RunError


def main() -> NoReturn:
    try:
        sys.exit(1 if app(sys.argv[1:] or ["--help"], prog_name="hpcml", standalone_mode=False) else 0)
    except TyperException as error:
        option = str(getattr(error, "option_name", "")).lstrip("-").replace("-", "_")
        hint = f". Keys have no dashes, as in {option}=VALUE" if hasattr(error, "possibilities") else ""
        _fail(error.format_message() + hint, 2)
    except InputError as error:
        _fail(str(error), 2)
    except (RunError, OSError) as error:
        _fail(str(error), 1)


def _fail(message: str, status: int) -> NoReturn:
    print("hpcml:", *message.splitlines(), file=sys.stderr)
    sys.exit(status)
