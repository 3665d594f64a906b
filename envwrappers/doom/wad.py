"""The WAD container."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from pathlib import Path

Lump = tuple[str, bytes]

MAX_LUMPS = 1_000_000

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


def lump_names(file: Path) -> set[str]:
    """Return the names in a WAD's directory."""
    with file.open("rb") as wad:
        magic, count, offset = _HEADER.unpack(wad.read(_HEADER.size).ljust(_HEADER.size))
        whole = 0 <= offset <= offset + count * _ENTRY.size <= file.stat().st_size
        if magic not in (b"IWAD", b"PWAD") or not whole:
            raise ValueError(f"{file} is truncated or not a WAD.")
        if count > MAX_LUMPS:
            raise ValueError(f"{file} is over the limit of {MAX_LUMPS:,} lumps.")
        wad.seek(offset)
        entries = _ENTRY.iter_unpack(wad.read(count * _ENTRY.size))
    return {name.split(b"\0")[0].decode("latin-1").upper() for _, _, name in entries}
