"""Times and logs the jobs that run side by side, which may be interrupted and resumed."""

from __future__ import annotations

import contextlib
import threading
import time
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from benchmarks.core.results import read_json, write_json

_SECONDS_BETWEEN_SAVES = 1.0  # What a kill can leave uncounted.


@dataclass(frozen=True)
class Timing:
    """The wall-clock time of a piece of work.

    Attributes:
        sittings: what each attempt ran on. More than one means that the work was interrupted, and
            then ``seconds`` includes whatever had to be done again.
    """

    seconds: float = 0.0
    sittings: tuple[str, ...] = ()
    finished: bool = False


def read_timing(file: Path) -> Timing:
    if not file.exists():
        return Timing()
    return read_json(file, Timing, "Delete its folder to have that agent made again.")


@contextlib.contextmanager
def timed(file: Path, conditions: str) -> Iterator[None]:
    """Add the block's time to the file as it passes, and mark it finished if the block returns."""
    before, started, over = read_timing(file), time.monotonic(), threading.Event()
    sitting = replace(before, sittings=(*before.sittings, conditions))

    def save(finished: bool = False) -> None:
        seconds = before.seconds + time.monotonic() - started
        write_json(file, asdict(replace(sitting, seconds=seconds, finished=finished)))

    def keep_saving() -> None:
        while not over.wait(_SECONDS_BETWEEN_SAVES):
            with contextlib.suppress(OSError):  # On a full disk, the last save says so.
                save()

    save()
    saver = threading.Thread(target=keep_saving, daemon=True)
    saver.start()
    finished = False
    try:
        yield
        finished = True
    finally:
        over.set()
        saver.join()
        save(finished)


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
