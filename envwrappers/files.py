"""Keeps files safe from an interruption, and from a second command."""

from __future__ import annotations

from pathlib import Path

import filelock


def write_atomically(file: Path, content: bytes) -> None:
    """Replace a file in one move, so that an interruption leaves the old one whole."""
    partial = file.with_name(file.name + ".partial")
    try:
        partial.write_bytes(content)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def lock_or_refuse(lock_file: Path, refusal: str) -> filelock.AcquireReturnProxy:
    """Take the lock for a ``with`` block, or raise ``ValueError(refusal)`` if it is held."""
    try:
        return filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(refusal) from None
