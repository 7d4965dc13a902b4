"""Showing how far work has got. That is read from its folder, so it is the same wherever the work runs."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

BAR_SECONDS, LINE_SECONDS = 2.0, 60.0


@contextmanager
def shown_progress(label: str, fraction_done: Callable[[], float]) -> Iterator[None]:
    """As a bar, or as a line now and then where the output goes to a file."""
    console = Console(stderr=True)
    if console.is_terminal or console.is_jupyter:
        name = TextColumn("{task.description}", markup=False)
        columns = name, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
        with Progress(*columns, console=console, refresh_per_second=1, transient=True) as progress:
            bar = progress.add_task(label, total=1)
            with _repeating(BAR_SECONDS, lambda: progress.update(bar, completed=fraction_done())):
                yield
        return

    last_line = ""

    def print_if_new() -> None:
        nonlocal last_line
        if (line := f"{label}: {int(100 * fraction_done())}%") != last_line:
            print(last_line := line, file=sys.stderr)

    with _repeating(LINE_SECONDS, print_if_new):
        yield


@contextmanager
def _repeating(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
