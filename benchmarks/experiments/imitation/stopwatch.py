"""Times work that may be interrupted and resumed, and remembers the total."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pydantic

from envwrappers.runtime.files import write_atomically

FORMAT_VERSION = 1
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
    try:
        saved = json.loads(file.read_bytes())
        if (version := saved["format_version"]) != FORMAT_VERSION:
            raise ValueError(f"its format version is {version!r}, not {FORMAT_VERSION}")
        return pydantic.TypeAdapter(Timing).validate_python(saved)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"Cannot read {file}: {error}. Delete its folder to have that agent made again."
        ) from error


@contextlib.contextmanager
def timed(file: Path, conditions: str) -> Iterator[None]:
    """Add the block's time to the file as it passes, and mark it finished if the block returns."""
    before, started, over = read_timing(file), time.monotonic(), threading.Event()
    sitting = replace(before, sittings=(*before.sittings, conditions))

    def save(finished: bool = False) -> None:
        seconds = before.seconds + time.monotonic() - started
        timing = asdict(replace(sitting, seconds=seconds, finished=finished))
        write_atomically(file, json.dumps({"format_version": FORMAT_VERSION, **timing}).encode())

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
