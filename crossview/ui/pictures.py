"""Encodes and draws what the page shows."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools

import cv2
import numpy as np

from envwrappers import read_image
from envwrappers.demos import Demo

MARK_COLOUR = (255, 64, 180)
_JPEG_QUALITY = 90
_TINT_OPACITY = 90
_MAX_UPLOAD_SIDE_PIXELS = 1280
_DEMO_SIZE = (640, 360)
_DEMO_FRAMES_AT_ONCE = 40


def to_jpeg(frame: np.ndarray) -> bytes:
    colours = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", colours, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def from_jpeg(jpeg: bytes) -> np.ndarray:
    colours = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
    assert colours is not None
    return cv2.cvtColor(colours, cv2.COLOR_BGR2RGB)


def from_upload(content: bytes) -> np.ndarray:
    """Return an image, scaled down at once since it may have to wait its turn in memory."""
    image = read_image(io.BytesIO(content), "uploaded image")
    if (scale := _MAX_UPLOAD_SIDE_PIXELS / max(image.shape)) >= 1:
        return image
    width, height = (max(round(side * scale), 1) for side in image.shape[1::-1])
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def with_mask(view: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    """Return a view with the masked object tinted and outlined."""
    if mask is None or not mask.any():
        return view
    marked, inside = view.copy(), mask > 0
    share = _TINT_OPACITY / 255
    marked[inside] = (1 - share) * view[inside] + share * np.array(MARK_COLOUR)
    reach = 2 * max(view.shape[1] // 320, 1) + 1
    marked[cv2.dilate(mask, np.ones((reach, reach), np.uint8)) > mask] = MARK_COLOUR
    return marked


def demo_frame(demo: Demo, index: int) -> bytes | None:
    """Return a step's frame as JPEG. Its neighbours are kept, since S-BC will copy those next."""
    stretch, offset = divmod(index, _DEMO_FRAMES_AT_ONCE)
    frames = _stretch_of(demo, demo.video.stat().st_mtime_ns, stretch)
    return frames[offset] if offset < len(frames) else None


@functools.lru_cache(maxsize=32)
def _stretch_of(demo: Demo, modified_ns: int, stretch: int) -> list[bytes]:
    with contextlib.closing(demo.frames(stretch * _DEMO_FRAMES_AT_ONCE)) as frames:
        return [
            to_jpeg(cv2.resize(x, _DEMO_SIZE))
            for x in itertools.islice(frames, _DEMO_FRAMES_AT_ONCE)
        ]
