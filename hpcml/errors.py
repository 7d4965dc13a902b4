"""The errors that users see as one line, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A mistake in what the user gave us. Exit status 2."""


class RunError(RuntimeError):
    """Work that started and could not finish, for a known cause. Exit status 1."""


class JobError(RunError):
    """No member or trial is at fault: the disk is full, the store is away, or a lease was lost."""


def unknown(what: str, name: str, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among `valid`, with the nearest one that is."""
    nearest = get_close_matches(name, list(valid), n=1, cutoff=0)
    hint = f"did you mean {nearest[0]!r}?" if nearest else "there are none to choose from"
    return InputError(f"unknown {what} {name!r}: {hint}")


def one_line(error: BaseException) -> str:
    """The cause of a failure, short enough for a table."""
    text = " ".join(str(error).split())[:500]
    return text if isinstance(error, InputError | RunError) else f"{type(error).__name__}: {text}"
