"""Writes and reads H.264 videos a frame at a time."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
import uuid
import weakref
from collections.abc import Generator
from pathlib import Path
from typing import Self

import cv2
import imageio_ffmpeg  # type: ignore[import-untyped]
import numpy as np

from envwrappers.actions import STEPS_PER_SECOND

# On Doom's frames, lossless RGB is also the quickest H.264 to write and to read.
_LOSSLESS = "-c:v libx264rgb -qp 0 -preset ultrafast"
_COMPACT = "-c:v libx264 -crf 16 -preset veryfast -movflags +faststart"


class VideoWriter:
    """Streams uint8 RGB frames of one size into an .mp4, which appears only once it is whole.

    Use it in a ``with`` block, where an exception discards the video, or call ``close``.

    Args:
        lossless: keep every pixel. Otherwise the file is smaller, and browsers can play it.
    """

    def __init__(
        self, path: str | Path, *, lossless: bool = False, fps: float = STEPS_PER_SECOND
    ) -> None:
        self.path = Path(path).expanduser().absolute()
        self._partial = self.path.with_name(f".{uuid.uuid4().hex}.partial")
        self._lossless = lossless
        self._fps = fps
        self._shape: tuple[int, ...] = ()
        self._ffmpeg: subprocess.Popen[bytes] | None = None

    def add(self, frame: np.ndarray) -> None:
        """Append a (height, width, 3) frame."""
        if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
            raise ValueError(
                f"A frame is uint8 RGB, (height, width, 3); got {frame.dtype} {frame.shape}."
            )
        if not self._shape:
            self._start(frame.shape)
        if self._ffmpeg is None or self._ffmpeg.stdin is None:
            raise ValueError(f"{self.path} is closed.")
        if frame.shape != self._shape:
            raise ValueError(f"This video's frames are {self._shape}, not {frame.shape}.")
        try:
            self._ffmpeg.stdin.write(np.ascontiguousarray(frame).data)
        except BrokenPipeError:
            self.close()  # Raises, with ffmpeg's own reason.
            raise

    def close(self) -> None:
        """Finish the file. Without a frame, nothing is written."""
        if self._ffmpeg is None:
            return
        try:
            self._ffmpeg.communicate()
            if status := self._ffmpeg.returncode:
                self._log.seek(0)
                reason = self._log.read(1000).decode(errors="replace").strip()
                raise OSError(f"ffmpeg could not write {self.path} (status {status}). {reason}")
            self._partial.replace(self.path)
        finally:
            self.discard()

    def discard(self) -> None:
        """Stop, and leave no file."""
        if self._ffmpeg is not None:
            self._ffmpeg = None
            self._clean_up()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self.discard()

    def _start(self, shape: tuple[int, ...]) -> None:
        height, width, _ = shape
        # The 4:2:0 colour that every player reads needs even sides.
        colour = "yuv444p" if width % 2 or height % 2 else "yuv420p"
        codec = _LOSSLESS if self._lossless else f"{_COMPACT} -pix_fmt {colour}"
        source = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {self._fps} -i pipe:"
        options = f"-v error -probesize 32 {source} {codec} -threads 1 -f mp4"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  A pipe could fill and stall ffmpeg.
        # imageio's own writer resizes odd frames, and takes a failed ffmpeg for a finished one.
        self._ffmpeg = ffmpeg = subprocess.Popen(
            [imageio_ffmpeg.get_ffmpeg_exe(), *options.split(), f"file:{self._partial}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is for the caller to act on.
        )
        self._shape = shape
        partial, log = self._partial, self._log

        def clean_up() -> None:
            with contextlib.suppress(BrokenPipeError), log, ffmpeg:
                ffmpeg.kill()
            ffmpeg.wait()
            partial.unlink(missing_ok=True)

        self._clean_up = weakref.finalize(self, clean_up)


def read_frames(path: str | Path) -> Generator[np.ndarray, None, None]:
    """Yield a video's frames as uint8 RGB, until its end or the first one that is lost.

    A file that is missing or is no video yields nothing.
    """
    # OpenCV decodes in this process, which spares a short video the start of an ffmpeg.
    file = str(Path(path).expanduser().absolute())
    capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    try:
        fps, previous_ms = capture.get(cv2.CAP_PROP_FPS), None
        while (decoded := capture.read())[0]:
            # The decoder passes over a damaged frame, which would pair later ones wrongly.
            time_ms = capture.get(cv2.CAP_PROP_POS_MSEC)
            if previous_ms is not None and (time_ms - previous_ms) * fps > 1750:
                return
            previous_ms = time_ms
            yield cv2.cvtColor(decoded[1], cv2.COLOR_BGR2RGB)
    finally:
        capture.release()
