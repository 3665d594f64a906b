"""What our recorder notes of its files, so that later damage shows.

The annotations' zip has checksums of its own, and holds one for each frame's pixels.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from envwrappers.actions import BUTTONS, Action
from envwrappers.demos.parsing import LOST, read_lines
from envwrappers.runtime.identity import file_digest


class Checksums(BaseModel):
    """The ``checksums`` entry of the metadata."""

    video_bytes: int
    video_sha256: str
    actions_sha256: str

    @classmethod
    def of(cls, video: Path, actions_file: Path) -> Checksums:
        actions = ActionsDigest()
        for _, line in read_lines(actions_file, lambda _: None):
            actions.add((line or LOST).action())
        return cls(
            video_bytes=video.stat().st_size,
            video_sha256=file_digest(video),
            actions_sha256=actions.sha256,
        )

    def fit_video(self, video: Path) -> bool:
        try:
            return file_digest(video) == self.video_sha256
        except OSError:
            return False


class ActionsDigest:
    """Hashes what the lines mean, which stays when an editor saves them with other line ends."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()

    def add(self, action: Action) -> None:
        self._digest.update(bytes(action[name] for name in BUTTONS))
        self._digest.update(action["camera"].astype("<f8").tobytes())

    @property
    def sha256(self) -> str:
        return self._digest.hexdigest()


def frame_crc32(frame: np.ndarray) -> int:
    return zlib.crc32(np.ascontiguousarray(frame).data)


def matching(
    frames: Iterable[np.ndarray], crcs: Iterator[int | None], is_damaged: bool
) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield each frame of a video that is not as it was written, and whether it can be used.

    Args:
        crcs: of the frames as they were played. It may raise ``ValueError``.
        is_damaged: it is known not to have been encoded again on purpose.
    """

    def readable() -> Iterator[int | None]:
        with contextlib.suppress(ValueError):
            yield from crcs
        yield from itertools.repeat(None)

    for index, (frame, crc) in enumerate(zip(frames, readable(), strict=False)):
        matches = frame_crc32(frame) == crc
        # Encoding again changes every frame, where damage spares those before it.
        is_damaged |= index == 0 and matches
        yield frame, matches or not is_damaged
