"""Copies of recordings that browsers play, which a lossless one is not."""

from __future__ import annotations

from pathlib import Path

import cv2

from envwrappers.demos import Demo, VideoWriter

_VIDEO_SIZE = (640, 360)  # For all, since a video's own size could give its agent away.


def playable_copy(demo: Demo, cache: Path) -> Path:
    """Return the copy, or raise ``ValueError`` if the video lacks any step."""
    copy = cache / "videos" / f"{demo.fingerprint}.mp4"
    if not copy.exists():
        with VideoWriter(copy) as video:
            frames = 0
            for frame in demo.frames():
                video.add(cv2.resize(frame, _VIDEO_SIZE, interpolation=cv2.INTER_AREA))
                frames += 1
            if frames < max(demo.metadata.get("steps", 0), 1):
                raise ValueError(f"This recording's video is damaged after {frames} frames.")
    return copy
