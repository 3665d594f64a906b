"""An HDF5 file that never meets a full disk, at which the library crashes the process."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import h5py

from envwrappers.runtime.files import naming

_BOOKKEEPING_BYTES = 2**18
_CACHE_BYTES = 2**18

#: Makes room for so many more bytes, or raises ``OSError``.
Reserve = Callable[[int], None]


@contextlib.contextmanager
def writing_hdf5(file: Path) -> Iterator[tuple[h5py.File, Reserve]]:
    """Yield a new file, and the function to call before each write to it."""
    h5py.File(empty := io.BytesIO(), "w", track_order=True).close()
    with naming(file), file.open("wb") as raw:
        raw.write(empty.getvalue())
        raw.flush()
        os.posix_fallocate(raw.fileno(), 0, _BOOKKEEPING_BYTES)
        # Without a cache of chunks, its size counts all that it has been given.
        with h5py.File(file, "r+", rdcc_nbytes=0) as root:
            limit_cache(root)

            def reserve(data_bytes: int) -> None:
                room = data_bytes + data_bytes // 8 + _BOOKKEEPING_BYTES
                os.posix_fallocate(raw.fileno(), root.id.get_filesize(), room)

            yield root, reserve
            root.flush()
            size = root.id.get_filesize()
        raw.truncate(size)
        os.fsync(raw.fileno())


def limit_cache(file: h5py.File) -> None:
    """Keep HDF5 from holding the index of every frame that it has written or copied."""
    cache = file.id.get_mdc_config()
    cache.min_size = cache.max_size = cache.initial_size = _CACHE_BYTES
    file.id.set_mdc_config(cache)
