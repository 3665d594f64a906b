"""The WAD container."""

from __future__ import annotations

import struct
from collections.abc import Sequence

Lump = tuple[str, bytes]

_HEADER = struct.Struct("<4sii")
_ENTRY = struct.Struct("<ii8s")


def pack_wad(lumps: Sequence[Lump]) -> bytes:
    """Return a patch WAD that holds these named lumps, in order."""
    offset = _HEADER.size
    directory = []
    for name, content in lumps:
        directory.append(_ENTRY.pack(offset, len(content), name.encode("ascii")))
        offset += len(content)
    contents = [content for _, content in lumps]
    return b"".join([_HEADER.pack(b"PWAD", len(lumps), offset), *contents, *directory])
