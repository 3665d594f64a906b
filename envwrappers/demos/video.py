"""Writes and reads videos a frame at a time."""

from __future__ import annotations

import contextlib
import re
import subprocess
import weakref
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Self

import cv2
import imageio_ffmpeg  # type: ignore[import-untyped]
import numpy as np

from envwrappers.actions import STEPS_PER_SECOND
from envwrappers.base import MAX_SIDE_PIXELS
from envwrappers.runtime.files import partial_of, replacing

#: In order of preference, where a recording has several.
VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".m4v", ".webm")
#: How far a frame's time may be off. Matroska keeps whole milliseconds.
ROUNDING_MS = 1.5

# ffmpeg's framecrc: stream, dts, pts, duration, size, checksum and perhaps flags.
_LISTED_PACKET = re.compile(r"^0,[^,]*, *(-?\d+),[^,]*,[^,]*, 0x\w+(?:, F=0x(\w+))?", re.MULTILINE)
_CORRUPT_OR_CUT_AWAY = 0x2 | 0x4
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


def frame_times_ms(path: str | Path) -> np.ndarray:
    """Return when each frame is shown, from the first, without decoding any.

    A file that is missing or is no video has none.
    """
    # Without the list of formats, a playlist with a video's name could open other files.
    source = ["-v", "quiet", "-format_whitelist", "mov,matroska", "-copyts"]
    listing = ["-map", "0:v:0", "-c", "copy", "-copyinkf", "-f", "framecrc", "pipe:"]
    file = f"file:{Path(path).expanduser().absolute()}"
    command = [imageio_ffmpeg.get_ffmpeg_exe(), *source, "-i", file, *listing]
    text = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout.decode()
    stamps = [
        int(stamp)
        for stamp, flags in _LISTED_PACKET.findall(text)
        if not int(flags or "0", 16) & _CORRUPT_OR_CUT_AWAY
    ]
    if not (stamps and (unit := re.search(r"^#tb 0: (\d+)/(\d+)", text, re.MULTILINE))):
        return np.empty(0)
    times_ms = np.unique(np.array(stamps, float)) * 1000 * int(unit[1]) / int(unit[2])
    return times_ms - times_ms[0]


def read_frames(
    path: str | Path, start: int = 0, times_ms: np.ndarray | None = None
) -> Generator[np.ndarray, None, None]:
    """Yield a video's frames as uint8 RGB, until its end or the first one that is lost.

    A file that is missing or is no video yields nothing, and nor does one with too large frames.

    Args:
        start: the number of the first frame.
        times_ms: its ``frame_times_ms``, if they are at hand.
    """
    with _decoding(Path(path).expanduser()) as capture:
        if not (fps := capture.get(cv2.CAP_PROP_FPS)) > 0:
            return
        if start and times_ms is None:
            times_ms = frame_times_ms(path)
        number = 0
        # OpenCV seeks by the average rate.
        if times_ms is not None and start and _are_even(times_ms, fps):
            capture.set(cv2.CAP_PROP_POS_FRAMES, number := start)
        while capture.grab():
            # The decoder passes over a damaged frame, which would give later ones wrong numbers.
            time_ms = capture.get(cv2.CAP_PROP_POS_MSEC)
            if times_ms is None and abs(time_ms - 1000 * number / fps) > ROUNDING_MS:
                times_ms = frame_times_ms(path)
            if times_ms is not None and not (
                number < len(times_ms) and abs(time_ms - times_ms[number]) <= ROUNDING_MS
            ):
                return
            if number >= start:
                if not (decoded := capture.retrieve())[0]:
                    return
                yield cv2.cvtColor(decoded[1], cv2.COLOR_BGR2RGB)
            number += 1


def _are_even(times_ms: np.ndarray, fps: float) -> bool:
    return np.allclose(times_ms, 1000 * np.arange(len(times_ms)) / fps, rtol=0, atol=ROUNDING_MS)


@contextlib.contextmanager
def _decoding(file: Path) -> Iterator[cv2.VideoCapture]:
    """OpenCV decodes in this process, which spares a short video the start of an ffmpeg."""
    capture = cv2.VideoCapture()
    try:
        # OpenCV crashes on a name that is not UTF-8, so it is given none.
        with contextlib.suppress(OSError), file.open("rb") as stream:
            capture.open(f"/dev/fd/{stream.fileno()}", cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        sides = map(capture.get, (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        if max(sides) > MAX_SIDE_PIXELS:
            capture.release()
        yield capture
    finally:
        capture.release()
