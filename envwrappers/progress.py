"""Shows how far long work has got, on a terminal and in a log."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

Item = TypeVar("Item")

_SECONDS_BETWEEN_LOG_LINES = 10.0


def track(items: Collection[Item], description: str) -> Iterator[Item]:
    """Yield the items, with a bar on a terminal, and otherwise a line now and then on stderr."""
    console = Console(stderr=True, markup=False, highlight=False)
    if console.is_terminal and items:
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=console) as progress:
            yield from progress.track(items, description=description)
        return
    logged_at = time.monotonic()
    for done, item in enumerate(items, start=1):
        yield item
        if done == len(items) or time.monotonic() - logged_at >= _SECONDS_BETWEEN_LOG_LINES:
            console.print(f"{description}: {done}/{len(items)}")
            logged_at = time.monotonic()
