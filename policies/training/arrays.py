"""The ``.npy`` files of a run's caches."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np

from envwrappers.runtime.files import write_atomically


def write_array(file: Path, array: np.ndarray) -> None:
    """Write a small array in one move."""
    packed = io.BytesIO()
    np.save(packed, array)
    write_atomically(file, packed.getvalue())


def rows_in(file: Path) -> int | None:
    """Return an array's length without reading it, or ``None`` if it is missing or cut short."""
    try:
        return len(np.load(file, mmap_mode="r"))
    except (FileNotFoundError, ValueError, EOFError):
        return None
