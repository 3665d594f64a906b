"""Keeps the progress bars of jobs that run side by side off the terminal."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def printing_to(log: Path) -> Iterator[None]:
    """Append what is printed to a file. Warnings, such as of damaged files, still show."""
    log.parent.mkdir(parents=True, exist_ok=True)
    caught: list[warnings.WarningMessage] = []
    try:
        with (
            log.open("a", encoding="utf-8", errors="replace", buffering=1) as lines,
            contextlib.redirect_stdout(lines),
            contextlib.redirect_stderr(lines),
            warnings.catch_warnings(record=True) as caught,
        ):
            yield
    finally:
        for each in caught:
            warnings.warn_explicit(each.message, each.category, each.filename, each.lineno)
