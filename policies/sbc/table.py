"""The latent space: a row for each indexed frame, with its action and where it came from."""

from __future__ import annotations

import functools
import tempfile
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import numpy as np

from envwrappers.actions import BUTTONS, Action
from envwrappers.demos import Demo
from policies.sbc.search import LatentIndex

#: The columns beside the latents: each one's type, and its shape within a row.
SMALL_COLUMNS: Mapping[str, tuple[type, tuple[int, ...]]] = {
    "buttons": (np.uint8, (len(BUTTONS),)),
    "camera": (np.float32, (2,)),
    "frames": (np.int64, ()),
}


@dataclass(frozen=True)
class Entry:
    """A demonstration as it was when encoded. Its files need not exist any longer.

    Attributes:
        carried: a saved policy's own copy, where the first is gone or is another file.
    """

    demo: Demo
    fingerprint: str
    rows: int
    problems: tuple[str, ...] = ()
    video_bytes: int = 0
    carried: Demo | None = None

    @property
    def readable(self) -> Demo:
        return self.carried or self.demo

    def is_of(self, demo: Demo) -> bool:
        """Say whether it was encoded from a recording with this content."""
        return self.fingerprint == demo.fingerprint or self.fingerprint == demo.sampled_fingerprint


@dataclass(frozen=True, eq=False)
class Table:
    """Each entry's rows follow those of the entry before it.

    Attributes:
        latents: float16 (rows, size), memory-mapped.
        buttons: in the order of ``BUTTONS``.
        camera: [pitch, yaw] in degrees.
        frames: each row's frame number in its video.
        device: the torch device, or its name, where the latents are searched.
    """

    entries: tuple[Entry, ...]
    latents: np.ndarray
    buttons: np.ndarray
    camera: np.ndarray
    frames: np.ndarray
    device: Any = "cpu"

    def __len__(self) -> int:
        return len(self.frames)

    @functools.cached_property
    def index(self) -> LatentIndex:
        return LatentIndex(self.latents, self.device)

    @functools.cached_property
    def checksum(self) -> str:
        """Of every row. CRC-32 finds accidents, at about the speed of reading."""
        value = 0
        for name in ("latents", *SMALL_COLUMNS):
            value = zlib.crc32(np.ascontiguousarray(getattr(self, name)).ravel().data, value)
        return f"{value:08x}"

    def action(self, row: int) -> Action:
        buttons = zip(BUTTONS, self.buttons[row].tolist(), strict=True)
        return {**dict(buttons), "camera": self.camera[row].copy()}

    def origin(self, row: int) -> tuple[Demo, int]:
        return self.entries[self._entry_number(row)].readable, int(self.frames[row])

    def rows_beside(self, row: int) -> range:
        """Return all the rows of the demonstration that a row is in."""
        number = self._entry_number(row)
        return range(self._starts[number], self._starts[number + 1])

    def ends_demo(self, row: int) -> bool:
        return row == self.rows_beside(row)[-1]

    def parts(self) -> Iterator[Table]:
        """Yield a table for each demonstration, without copying."""
        for entry, start in zip(self.entries, self._starts, strict=False):
            rows = slice(start, start + entry.rows)
            columns = {name: getattr(self, name)[rows] for name in ("latents", *SMALL_COLUMNS)}
            yield Table((entry,), **columns)

    def naming(self, demo: Demo) -> Table:
        """Return the table of one demonstration, under another name or place."""
        (entry,) = self.entries
        return replace(self, entries=(replace(entry, demo=demo),))

    @functools.cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(entry.rows for entry in self.entries)]

    def _entry_number(self, row: int) -> int:
        if not 0 <= row < len(self):
            raise IndexError(f"There is no row {row}; the index has {len(self)}.")
        return bisect_right(self._starts, row) - 1


def join(parts: Iterable[Table], size: int, scratch_folder: Path) -> Table:
    """Return the tables as one. Its latents lie in a nameless file, which goes when it does."""
    entries: list[Entry] = []
    columns: dict[str, list[np.ndarray]] = {
        name: [np.empty((0, *shape), kind)] for name, (kind, shape) in SMALL_COLUMNS.items()
    }
    with tempfile.TemporaryFile(dir=scratch_folder) as scratch:
        for part in parts:
            entries += part.entries
            scratch.write(np.ascontiguousarray(part.latents).data)
            for name, pieces in columns.items():
                pieces.append(getattr(part, name))
        scratch.flush()
        small = {name: np.concatenate(pieces) for name, pieces in columns.items()}
        latents = map_latents(scratch, (len(small["frames"]), size))
    return Table(tuple(entries), latents, **small)


def map_latents(file: IO[bytes], shape: tuple[int, ...], offset_bytes: int = 0) -> np.ndarray:
    if 0 in shape:  # No bytes cannot be mapped.
        return np.empty(shape, np.float16)
    return np.memmap(file, np.float16, "r", offset_bytes, shape)
