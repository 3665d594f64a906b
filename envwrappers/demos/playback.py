"""Reads a demonstration's frames and actions side by side, leaving out what cannot be trusted."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from envwrappers.actions import BUTTONS, STEPS_PER_SECOND, Action
from envwrappers.base import MAX_SIDE_PIXELS
from envwrappers.demos.checksums import ActionsDigest, Checksums, frame_crc32, matching
from envwrappers.demos.cursor import draw_cursor
from envwrappers.demos.lines import Line
from envwrappers.demos.pairing import STEP_MS, Pairing, Timing, pair, rates_differ
from envwrappers.demos.parsing import LOST, lines_by_step, pause_seconds, steps_named
from envwrappers.demos.problems import LineReporter, OnProblem, Problem, cause_of
from envwrappers.demos.repairs import with_actions
from envwrappers.demos.video import frame_times_ms, read_frames

if TYPE_CHECKING:
    from envwrappers.demos.demo import Demo

_LEFT_OUT = {
    "no_frame": "by the timing of its frames, none shows {}, which is left out.",
    "damaged_video": "it is damaged: by its checksums, it does not show {}, which is left out.",
}


@dataclass(frozen=True, eq=False)
class Step:
    """A frame, and the action that was taken from it.

    Attributes:
        index: the step's number, from 0. It is the frame's too, in a video with one for each step.
        frame: uint8 RGB (height, width, 3), with the cursor drawn while a GUI is open.
        is_null: the action presses nothing and holds the camera still.
        after_pause: just before it, the recorder was paused or a step is left out.
    """

    index: int
    frame: np.ndarray
    action: Action
    is_null: bool
    gui_open: bool
    after_pause: bool = False


class Playback:
    """One demonstration, as its files are now."""

    def __init__(self, demo: Demo) -> None:
        self._demo = demo
        self._checksums = _checksums_of(demo)
        self.is_video_as_written = bool(self._checksums and self._checksums.fit_video(demo.video))

    def frames(self, start: int = 0) -> Generator[tuple[np.ndarray, bool], None, None]:
        """Yield the nearest frame to each step, and whether it is free of known damage."""
        if self._checksums is None or self.is_video_as_written:
            yield from ((frame, True) for frame in self._nearest_frames(start))
        elif self._pairing.frames.size:
            crcs = (note.frame_crc32 for note in self._demo.annotations())
            has_its_size = self._demo.video.stat().st_size == self._checksums.video_bytes
            checked = matching(self._nearest_frames(0), crcs, is_damaged=has_its_size)
            yield from itertools.islice(checked, start, None)

    def transitions(self, on_problem: OnProblem) -> Iterator[tuple[Step, np.ndarray | None]]:
        """Yield each step with the frame that follows it, if there is one."""
        demo, pairing = self._demo, self._pairing
        left_out, previous, index = _Runs(LineReporter(demo.video, on_problem)), Line(), -1
        with contextlib.closing(self.frames()) as frames:
            following = next(frames, None)
            if following and following[1]:
                self._report_oddities(following[0], on_problem)
            for index, (line, action) in enumerate(_records(demo, pairing.steps, on_problem)):
                if following is None:
                    left_out.note(index, None)
                    on_problem(self._early_end(index))
                    return
                (frame, is_sound), following = following, next(frames, None)
                fault = self._fault(index, is_sound)
                left_out.note(index, fault)
                if fault or line is LOST:
                    previous = LOST
                    continue
                if line.gui_open and line.mouse:
                    draw_cursor(frame, line.mouse.x, line.mouse.y)
                paused = previous is LOST or pause_seconds(previous, line) > 0
                step = Step(index, frame, action, is_null(action), bool(line.gui_open), paused)
                is_followed = following and not self._fault(index + 1, following[1])
                yield step, following[0] if following and is_followed else None
                previous = line
            left_out.note(index + 1, None)
            if index < 0:
                return
            # One frame more than actions is usual: it shows how the episode ended.
            if len(pairing.frames) > index + 2 or index + 1 < demo.metadata.get("steps", 0):
                message = (
                    f"its {index + 1} actions end before the video does; the rest is not used."
                )
                on_problem(Problem(demo.actions_file, None, "short_actions", message))
            elif following and not following[1]:
                on_problem(Problem(demo.video, None, "damaged_video", "its last frame is damaged."))

    @functools.cached_property
    def _frames_ms(self) -> np.ndarray:
        steps = len(self._timing.ticks)
        if self.is_video_as_written and steps == self._demo.metadata.get("steps"):
            return STEP_MS * np.arange(steps + 1)  # This spares an ffmpeg.
        return frame_times_ms(self._demo.video)

    @functools.cached_property
    def _timing(self) -> Timing:
        return _timing_of(self._demo)

    @functools.cached_property
    def _pairing(self) -> Pairing:
        return pair(self._timing, self._frames_ms)

    def _nearest_frames(self, start: int) -> Iterator[np.ndarray]:
        if not (wanted := self._pairing.frames[start:]).size:
            return
        first, uses = int(wanted[0]), np.bincount(wanted)
        with contextlib.closing(read_frames(self._demo.video, first, self._frames_ms)) as frames:
            ahead = itertools.pairwise(itertools.chain(frames, [None]))
            for number, (frame, following) in zip(range(first, len(uses)), ahead, strict=False):
                # The frame before a lost one may be torn, which the decoder hides.
                if frame is None or (following is None and number + 1 < len(self._frames_ms)):
                    return
                yield from [frame, *(frame.copy() for _ in range(1, uses[number]))][: uses[number]]

    def _fault(self, index: int, is_sound: bool) -> str | None:
        if not self._pairing.is_near[index]:
            return "no_frame"
        return None if is_sound else "damaged_video"

    def _report_oddities(self, first_frame: np.ndarray, on_problem: OnProblem) -> None:
        demo, step_ms = self._demo, self._pairing.step_ms
        if rates_differ(step_ms, STEP_MS):
            message = (
                f"its steps come at {1000 / step_ms:.3g} Hz, and policies act at "
                f"{STEPS_PER_SECOND}, so they will play it at another speed."
            )
            on_problem(Problem(demo.actions_file, None, "step_rate", message))
        if self._checksums and not self.is_video_as_written and not self._is_as_played(first_frame):
            message = "it is not as it was recorded, by its checksum: edited, or encoded again."
            on_problem(Problem(demo.video, None, "changed", message))

    def _is_as_played(self, first_frame: np.ndarray) -> bool:
        try:
            return next(self._demo.annotations()).frame_crc32 == frame_crc32(first_frame)
        except (ValueError, StopIteration):
            return False

    def _early_end(self, steps: int) -> Problem:
        if steps == 0:
            return unreadable_video(self._demo)
        cause = "is damaged" if steps < len(self._pairing.frames) else "ends"
        message = f"it {cause} after {steps} steps, so the later actions are not used."
        return Problem(self._demo.video, None, "short_video", message)


class _Runs:
    """Reports each run of steps that is left out for one cause."""

    def __init__(self, report: LineReporter) -> None:
        self._report = report
        self._first = 0
        self._kind: str | None = None

    def note(self, index: int, kind: str | None) -> None:
        if kind != self._kind:
            if self._kind:
                steps = steps_named(self._first, index - 1)
                self._report(None, self._kind, _LEFT_OUT[self._kind].format(steps))
            self._first, self._kind = index, kind


def read_records(demo: Demo, on_problem: OnProblem) -> Iterator[tuple[Line, Action]]:
    """Yield each step's line, which may be ``LOST``, and action. Nothing is decoded or raised."""
    timing = _timing_of(demo)
    steps = timing.steps(None if timing.is_plain else frame_times_ms(demo.video))
    return _records(demo, steps, on_problem)


def is_null(action: Action) -> bool:
    """Unlike VPT's loader, test after the repairs, so that a lone turn of the wheel counts."""
    return not (action["camera"].any() or any(action[name] for name in BUTTONS))


def unreadable_video(demo: Demo) -> Problem:
    message = f"it cannot be decoded or is over {MAX_SIDE_PIXELS:,} pixels a side; it is skipped."
    return Problem(demo.video, None, "bad_video", message)


def _records(
    demo: Demo, steps: list[int | None], on_problem: OnProblem
) -> Iterator[tuple[Line, Action]]:
    file, digest, count, cause = demo.actions_file, ActionsDigest(), 0, "it holds no action"
    try:
        for line, action in with_actions(
            lines_by_step(file, steps, on_problem), demo.recorder_version
        ):
            digest.add(action)
            count += 1
            yield line, action
    except OSError as error:
        count, cause = 0, cause_of(error)
    checksums = _checksums_of(demo)
    is_complete = count == len(steps) >= demo.metadata.get("steps", 0)
    if not count:
        on_problem(Problem(file, None, "bad_actions", f"{cause}; it is skipped."))
    elif checksums and is_complete and digest.sha256 != checksums.actions_sha256:
        message = "by its checksum, an action was edited or damaged; they are used as they stand."
        on_problem(Problem(file, None, "changed", message))


def _timing_of(demo: Demo) -> Timing:
    try:
        return Timing.of(demo.actions_file)
    except OSError:  # Reading the records will say why.
        return Timing([], [], [], is_ours=False)


def _checksums_of(demo: Demo) -> Checksums | None:
    stored = demo.metadata.get("checksums")
    return Checksums.model_validate(stored) if stored else None
