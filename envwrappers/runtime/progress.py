"""Shows how far long work has got, on a terminal and in a log."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Generator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

Item = TypeVar("Item")

_SECONDS_BETWEEN_LOG_LINES = 10.0
_THE_BAR = threading.Lock()  # A terminal has room for one.


def forgo_bars() -> None:
    """Leave the bar to the process that started this one."""
    _THE_BAR.acquire(blocking=False)


def track(items: Collection[Item], description: str) -> Generator[Item, None, None]:
    """Yield the items, with a bar on a terminal, and otherwise a line now and then on stderr."""
    console = Console(stderr=True, markup=False, highlight=False)
    if console.is_terminal and items and _THE_BAR.acquire(blocking=False):
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        try:
            with Progress(*columns, console=console) as progress:
                yield from progress.track(items, description=description)
        finally:
            _THE_BAR.release()
        return
    logged_at = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if done == len(items) or time.monotonic() - logged_at >= _SECONDS_BETWEEN_LOG_LINES:
            console.print(f"{description}: {done}/{len(items)}")
            logged_at = time.monotonic()
