"""Keeps files safe from an interruption."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def write_atomically(file: Path, content: bytes) -> None:
    """Replace a file in one move, so that an interruption leaves the old one whole."""
    with replacing(file) as stream:
        stream.write(content)


@contextlib.contextmanager
def replacing(file: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces the file, unless the block raises.

    It goes to ``partial_of(file)`` first. That name is fixed, so the next writer clears away what
    a killed one left, and it is locked, so two writers take turns.
    """
    partial = partial_of(file)
    with naming(file), locked(partial) as stream:
        try:
            stream.truncate(0)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())  # Or a power cut could leave the new name on an empty file.
            partial.replace(file)
        except BaseException:
            if _is_at(stream, partial):  # After the move, that name is the next writer's.
                partial.unlink()
            raise


def partial_of(file: Path) -> Path:
    """Return what a file is called while it is being written."""
    return file.with_name(file.name + ".partial")


@contextlib.contextmanager
def naming(place: Path) -> Iterator[None]:
    """Make a failed write say where it was, which that of a full disk does not."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename is None:
            error.filename = str(place)
        raise


@contextlib.contextmanager
def locked(file: Path, wait: bool = True) -> Iterator[BinaryIO]:
    """Open a file that its holder may move or remove. Without ``wait``: ``BlockingIOError``."""
    while True:
        with os.fdopen(os.open(file, os.O_RDWR | os.O_CREAT, 0o666), "rb+") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            if _is_at(stream, file):  # Otherwise the writer before has moved it meanwhile.
                try:
                    yield stream
                finally:  # Closing would not free it while a forked child has it open.
                    fcntl.flock(stream, fcntl.LOCK_UN)
                return


def _is_at(stream: BinaryIO, file: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(stream.fileno()), file.stat())
    except FileNotFoundError:
        return False
