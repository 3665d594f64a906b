"""Writes and reads H.264 videos a frame at a time."""

from __future__ import annotations

import contextlib
import subprocess
import weakref
from collections.abc import Generator
from pathlib import Path
from typing import Self

import cv2
import imageio_ffmpeg  # type: ignore[import-untyped]
import numpy as np

from envwrappers.actions import STEPS_PER_SECOND
from envwrappers.base import MAX_SIDE_PIXELS
from envwrappers.files import partial_of, replacing

# On Doom's frames, lossless RGB is also the quickest H.264 to write and to read.
_LOSSLESS = "-c:v libx264rgb -qp 0 -preset ultrafast"
_COMPACT = "-c:v libx264 -crf 16 -preset veryfast"
_IN_FRAGMENTS = "-movflags empty_moov -frag_duration 1000000 -flush_packets 1"


class VideoWriter:
    """Streams uint8 RGB frames of one size into an .mp4, which appears only once it is whole.

    Use it in a ``with`` block, where an exception discards the video, or call ``close``. If this
    process is killed, ffmpeg finishes the video so far as ``NAME.mp4.partial``.

    Args:
        lossless: keep every pixel. Otherwise the file is smaller, and browsers can play it.
        in_place: write straight to the path, a second at a time, and never remove the file.
            Whatever stops the writing, those seconds can be read.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        lossless: bool = False,
        fps: float = STEPS_PER_SECOND,
        in_place: bool = False,
    ) -> None:
        self.path = Path(path).expanduser().absolute()
        self._in_place = in_place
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
        ffmpeg, self._ffmpeg = self._ffmpeg, None
        if ffmpeg is None:
            return
        self._abort.detach()
        with self._writing:
            _, log = ffmpeg.communicate()
            if status := ffmpeg.returncode:
                reason = log.decode(errors="replace").strip().split("\n")[0].rpartition("] ")[2]
                raise OSError(f"ffmpeg could not write {self.path} (status {status}). {reason}")

    def discard(self) -> None:
        """Stop, and leave no file."""
        if self._ffmpeg is not None:
            self._ffmpeg = None
            self._abort()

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
        layout = (
            _IN_FRAGMENTS if self._in_place else "" if self._lossless else "-movflags faststart"
        )
        # It ends at its first error, so its log cannot fill the pipe.
        options = f"-v error -xerror -y -probesize 32 {source} {codec} {layout} -threads 1 -f mp4"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as writing:
            file, locks = self.path, []
            if not self._in_place:
                file = partial_of(self.path)
                locks.append(writing.enter_context(replacing(self.path)).fileno())
            # imageio's own writer resizes odd frames, and takes a failed ffmpeg for a finished one.
            self._ffmpeg = ffmpeg = subprocess.Popen(
                [imageio_ffmpeg.get_ffmpeg_exe(), *options.split(), f"file:{file}"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=locks,  # If it outlasts us, the next writer waits for it.
                start_new_session=True,  # Ctrl-C is for the caller to act on.
            )
            writing.callback(_end, ffmpeg, at_once=not self._in_place)
            self._writing = writing.pop_all()
        self._shape = shape
        self._abort = weakref.finalize(self, _abort, self._writing)


def _end(ffmpeg: subprocess.Popen[bytes], at_once: bool) -> None:
    with contextlib.suppress(BrokenPipeError), ffmpeg:
        if at_once:
            ffmpeg.kill()
    ffmpeg.wait()


def _abort(writing: contextlib.ExitStack) -> None:
    with contextlib.suppress(InterruptedError), writing:
        raise InterruptedError  # Only an error makes ``replacing`` drop its file.


def read_frames(path: str | Path, start: int = 0) -> Generator[np.ndarray, None, None]:
    """Yield a video's frames as uint8 RGB, until its end or the first one that is lost.

    A file that is missing or is no video yields nothing, and nor does one with too large frames.

    Args:
        start: the number of the first frame.
    """
    # OpenCV decodes in this process, which spares a short video the start of an ffmpeg.
    file = str(Path(path).expanduser().absolute())
    capture = cv2.VideoCapture(file, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    try:
        sides = map(capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        if max(sides) > MAX_SIDE_PIXELS:
            return
        if start:
            capture.set(cv2.CAP_PROP_POS_FRAMES, start)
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
