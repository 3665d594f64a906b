"""Keeps the index folder within its size."""

from __future__ import annotations

import contextlib
import math
import os
import re
import time
from collections.abc import Collection
from pathlib import Path

LIMIT_VARIABLE = "CROSSVIEW_SBC_CACHE_GB"
#: About 4 million frames of VPT 1x, or 28 million of vpt-nano.
DEFAULT_LIMIT_GB = 8.0

# The user may have named a folder that holds other things, so only the store's own names count.
_STORED = re.compile(r"v\d+-[0-9a-f]{16,}/([0-9a-f]+\.damaged/)?[0-9a-f]{16,}\.safetensors")


def limit_bytes() -> float:
    text = os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT_GB
    with contextlib.suppress(ValueError):
        if 0 <= (gigabytes := float(text)) <= math.inf:
            return gigabytes * 1e9
    raise ValueError(f"{LIMIT_VARIABLE} is a number of gigabytes, such as 0.5, not {text!r}.")


def note_use(file: Path) -> None:
    """Set its time of access, which many systems do not on their own."""
    with contextlib.suppress(OSError):  # In a shared folder it may be another user's.
        os.utime(file, ns=(time.time_ns(), file.stat().st_mtime_ns))


def prune(root: Path, max_bytes: float, in_use: Collection[Path]) -> None:
    """Delete the files that were used longest ago, until the rest fit or all are in use."""
    stored = []
    for file in root.glob("v*-*/**/*.safetensors"):
        if _STORED.fullmatch(file.relative_to(root).as_posix()):
            with contextlib.suppress(FileNotFoundError):  # Another command is pruning too.
                status = file.stat()
                stored.append((status.st_atime_ns, status.st_size, file))
    excess = sum(size for _, size, _ in stored) - max_bytes
    for _, size, file in sorted(stored):
        if excess > 0 and file not in in_use:
            with contextlib.suppress(OSError):
                file.unlink(missing_ok=True)
                excess -= size
