"""One demonstration: its files, and streams of what they hold."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from envwrappers.actions import BUTTONS, Action
from envwrappers.base import MAX_SIDE_PIXELS
from envwrappers.demos.annotations import Annotation, read_annotations
from envwrappers.demos.cursor import draw_cursor
from envwrappers.demos.lines import Line
from envwrappers.demos.parsing import pause_seconds, read_lines
from envwrappers.demos.problems import OnProblem, Problem, cause_of, warn
from envwrappers.demos.repairs import GUI_SCALES, with_actions
from envwrappers.demos.video import read_frames

FORMAT_VERSION = 2
METADATA_SUFFIX = ".crossview.json"
ANNOTATIONS_SUFFIX = ".crossview.zip"

# An .mp4 lists every frame's size at one of its ends. A BASALT .jsonl is small enough to hash.
_HASHED_VIDEO_END_BYTES = 2**16
_HASHED_ACTIONS_END_BYTES = 2**20


@dataclass(frozen=True, eq=False)
class Step:
    """A frame, and the action that was taken from it.

    Attributes:
        index: the frame's number in the video, from 0.
        frame: uint8 RGB (height, width, 3), with the cursor drawn while a GUI is open.
        is_null: the action presses nothing and holds the camera still.
        after_pause: the recorder was paused just before this frame.
    """

    index: int
    frame: np.ndarray
    action: Action
    is_null: bool
    gui_open: bool
    after_pause: bool = False


@dataclass(frozen=True)
class Demo:
    """A video and its actions. It holds no open file, so it can be sent to a worker.

    Attributes:
        name: its path within the folder, without a suffix.
        metadata: task, seed and outcome, for our own recordings; otherwise empty.
        recorder_version: of OpenAI's recorder, where a folder's name or an index file tells.
    """

    name: str
    video: Path
    actions_file: Path
    metadata: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    recorder_version: str | None = None

    @property
    def annotations_file(self) -> Path:
        """Where our own recordings keep their goals, masks, rewards and events."""
        return self.video.with_suffix(ANNOTATIONS_SUFFIX)

    @property
    def fingerprint(self) -> str:
        """A hash of the files' sizes and both their ends, which a move or a copy leaves alone."""
        digest = hashlib.sha256(repr(GUI_SCALES.get(self.recorder_version or "")).encode())
        digest.update(_size_and_ends(self.video, _HASHED_VIDEO_END_BYTES))
        digest.update(_size_and_ends(self.actions_file, _HASHED_ACTIONS_END_BYTES))
        return digest.hexdigest()[:32]

    def steps(self, on_problem: OnProblem = warn) -> Iterator[Step]:
        """Yield every step, null ones included, for as long as both files last.

        Damage goes to ``on_problem``, and never raises. A ruined demonstration yields nothing.
        """
        count = 0
        with contextlib.closing(read_frames(self.video)) as frames:
            for step in pair_steps(self, frames, on_problem):
                count += 1
                yield step
            # One frame more than actions is usual: it shows how the episode ended.
            if count and next(frames, None) is not None and next(frames, None) is not None:
                message = f"its {count} actions end before the video does; the rest is not used."
                on_problem(Problem(self.actions_file, None, "short_actions", message))

    def actions(self, on_problem: OnProblem = warn) -> Iterator[Action]:
        """Yield the actions alone, without opening the video."""
        return (action for _, action in read_records(self, on_problem))

    def frames(self) -> Generator[np.ndarray, None, None]:
        """Yield the video's frames with no cursor, and with the one that follows the last step."""
        return read_frames(self.video)

    def annotations(self) -> Iterator[Annotation]:
        """Yield the goal, reward and ``info`` of each frame. Only our own recordings have any."""
        if self.metadata or self.annotations_file.exists():
            yield from read_annotations(self.annotations_file)

    def delete(self) -> None:
        """Remove the video, the actions and our side files from the disk."""
        metadata_file = self.video.with_suffix(METADATA_SUFFIX)
        for file in (self.video, self.actions_file, self.annotations_file, metadata_file):
            file.unlink(missing_ok=True)


def read_records(demo: Demo, on_problem: OnProblem) -> Iterator[tuple[Line, Action]]:
    """Yield each line with its action. A file that cannot be read is reported, not raised."""
    record, cause = None, "it holds no action"
    try:
        lines = read_lines(demo.actions_file, on_problem)
        for record in with_actions(lines, demo.recorder_version):
            yield record
    except OSError as error:
        record, cause = None, cause_of(error)
    if record is None:
        on_problem(Problem(demo.actions_file, None, "bad_actions", f"{cause}; it is skipped."))


def pair_steps(demo: Demo, frames: Iterator[np.ndarray], on_problem: OnProblem) -> Iterator[Step]:
    """Take a frame for each action, leaving any later ones in the iterator."""
    previous = Line()
    for index, (line, action) in enumerate(read_records(demo, on_problem)):
        if (frame := next(frames, None)) is None:
            on_problem(video_problem(demo, index))
            return
        if line.gui_open and line.mouse:
            draw_cursor(frame, line.mouse.x, line.mouse.y)
        after_pause = pause_seconds(previous, line) > 0
        yield Step(index, frame, action, is_null(action), bool(line.gui_open), after_pause)
        previous = line


def is_null(action: Action) -> bool:
    """Unlike VPT's loader, test after the repairs, so that a lone turn of the wheel counts."""
    return not (action["camera"].any() or any(action[name] for name in BUTTONS))


def video_problem(demo: Demo, good_frames: int) -> Problem:
    if good_frames == 0:
        message = (
            f"it cannot be decoded or is over {MAX_SIDE_PIXELS:,} pixels a side; it is skipped."
        )
        return Problem(demo.video, None, "bad_video", message)
    message = (
        f"it ends or is damaged after {good_frames} frames, so {demo.actions_file.name} is not "
        f"used from record {good_frames + 1} on."
    )
    return Problem(demo.video, None, "short_video", message)


def _size_and_ends(file: Path, end_bytes: int) -> bytes:
    try:
        size = file.stat().st_size
        with file.open("rb") as content:
            start = content.read(end_bytes)
            content.seek(max(len(start), size - end_bytes))
            return b"%d:%b%b" % (size, start, content.read(end_bytes))
    except OSError:
        return b"unreadable"  # Reading the steps will say why.
