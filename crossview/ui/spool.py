"""A list that only grows, kept on the disk so that a long episode takes no more memory."""

from __future__ import annotations

import os
import pickle
import struct
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from envwrappers.runtime.files import naming

Item = TypeVar("Item")

_SPAN = struct.Struct("<QQ")  # An item's length and offset.


class Spool(Sequence[Item]):
    """One thread may append while others read. Its files have no names, so no kill leaves them.

    >>> spool = Spool()
    >>> spool.append({"step": 0}), spool.append(None)
    (None, None)
    >>> list(spool), spool[-2], spool[1:]
    ([{'step': 0}, None], {'step': 0}, [None])
    """

    def __init__(self) -> None:
        self._items = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._spans = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._length = self._end = 0
        for file in (self._items, self._spans):
            weakref.finalize(self, file.close)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: Any) -> Any:
        position = range(self._length)[index]
        if isinstance(position, range):
            return [self[each] for each in position]
        span = os.pread(self._spans.fileno(), _SPAN.size, position * _SPAN.size)
        return pickle.loads(os.pread(self._items.fileno(), *_SPAN.unpack(span)))

    def append(self, item: Item) -> None:
        packed = pickle.dumps(item)
        _write(self._items.fileno(), packed, self._end)
        _write(self._spans.fileno(), _SPAN.pack(len(packed), self._end), self._length * _SPAN.size)
        self._end += len(packed)
        self._length += 1


def _write(file: int, content: bytes, offset: int) -> None:
    with naming(Path(tempfile.gettempdir())):
        while content:  # As the disk fills, a write is cut short before one fails.
            written = os.pwrite(file, content, offset)
            content, offset = content[written:], offset + written
