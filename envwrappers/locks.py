"""Keeps a second command out of a folder.

Apart from ``files``, which an engine's own interpreter imports without having filelock.
"""

from __future__ import annotations

from pathlib import Path

import filelock


def lock_or_refuse(lock_file: Path, refusal: str) -> filelock.AcquireReturnProxy:
    """Take the lock for a ``with`` block, or raise ``ValueError(refusal)`` if it is held."""
    try:
        return filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(refusal) from None
