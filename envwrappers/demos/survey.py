"""Reads demonstrations through, to count what they hold and find what is wrong with them."""

from __future__ import annotations

import contextlib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from envwrappers.actions import BUTTONS, STEPS_PER_SECOND, Action
from envwrappers.demos.demo import Demo
from envwrappers.demos.parsing import LOST, SEGMENT_STEPS
from envwrappers.demos.playback import Playback, is_null, read_records, unreadable_video
from envwrappers.demos.problems import OnProblem, Problem, cause_of
from envwrappers.demos.video import read_frames
from envwrappers.runtime.progress import track

_SEGMENT_NAME = re.compile(r"(?P<player_and_session>.+)-(?P<start>\d{8}-\d{6})")
_SEGMENT_TIME = timedelta(seconds=SEGMENT_STEPS / STEPS_PER_SECOND)


@dataclass
class Survey:
    """Totals over the usable steps.

    Attributes:
        lengths: the number of steps in each demonstration that has any.
        sizes: how many of those have each (width, height).
        presses: the number of steps in which each button is held, and the camera moves.
    """

    lengths: dict[Demo, int] = field(default_factory=dict)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    presses: Counter[str] = field(default_factory=Counter)
    null_steps: int = 0
    gui_steps: int = 0

    def add(self, demo: Demo, on_problem: OnProblem, quick: bool) -> None:
        """Count a demonstration. With ``quick``, only its first frame is decoded."""
        with contextlib.closing(read_frames(demo.video)) as frames:
            if (first_frame := next(frames, None)) is None:
                on_problem(unreadable_video(demo))
                return
        if quick:
            records = read_records(demo, on_problem)
            steps = ((action, line.gui_open) for line, action in records if line is not LOST)
        else:
            steps = ((step.action, step.gui_open) for step in demo.steps(on_problem))
        for action, gui_open in steps:
            self.lengths[demo] = self.lengths.get(demo, 0) + 1
            self._count(action, bool(gui_open))
        if demo in self.lengths:
            self.sizes[first_frame.shape[1], first_frame.shape[0]] += 1
            if not quick:
                _check_annotations(demo, on_problem)

    def _count(self, action: Action, gui_open: bool) -> None:
        self.presses.update(name for name in BUTTONS if action[name])
        self.presses["camera"] += bool(action["camera"].any())
        self.null_steps += is_null(action)
        self.gui_steps += gui_open


def survey(demos: Sequence[Demo], on_problem: OnProblem, quick: bool = False) -> Survey:
    """Read every demonstration, showing progress."""
    totals = Survey()
    for demo in track(demos, "Checking demonstrations"):
        totals.add(demo, on_problem, quick)
    for problem in _missing_segments(demos, totals.lengths):
        on_problem(problem)
    return totals


def is_whole(demo: Demo, lossless: bool) -> bool:
    """Whether one of our recordings still has every step, and with ``lossless`` every pixel."""
    if lossless and not demo.metadata.get("lossless"):
        return False
    playback, problems = Playback(demo), list[Problem]()
    if playback.is_video_as_written:
        steps = sum(line is not LOST for line, _ in read_records(demo, problems.append))
    else:
        steps = sum(1 for _ in playback.transitions(problems.append))
    try:
        next(demo.annotations())  # The zip's checksums come before its first line.
    except (ValueError, StopIteration):
        return False
    is_encoded_again = any(x.kind == "changed" and x.file == demo.video for x in problems)
    return steps == demo.metadata.get("steps") and not (lossless and is_encoded_again)


def _check_annotations(demo: Demo, on_problem: OnProblem) -> None:
    try:
        for _ in itertools.islice(
            demo.annotations(), demo.metadata.get("steps", SEGMENT_STEPS) + 1
        ):
            pass
    except ValueError as error:
        on_problem(annotations_problem(demo, error))


def annotations_problem(demo: Demo, error: ValueError) -> Problem:
    cause = cause_of(error.__cause__ or error)
    message = f"{cause}; goals, rewards and events are lost from there on."
    return Problem(demo.annotations_file, None, "bad_side_file", message)


def _missing_segments(demos: Sequence[Demo], lengths: dict[Demo, int]) -> Iterator[Problem]:
    """Find full segments whose successor starts a whole segment late.

    One session can hold several episodes, but only a full segment was cut off in mid-episode.
    """
    sessions: defaultdict[str, list[tuple[datetime, Demo]]] = defaultdict(list)
    for demo in demos:
        if parts := _SEGMENT_NAME.fullmatch(demo.video.stem):
            with contextlib.suppress(ValueError):
                start = datetime.strptime(parts["start"], "%Y%m%d-%H%M%S")
                sessions[parts["player_and_session"]].append((start, demo))
    for segments in sessions.values():
        segments.sort(key=lambda segment: segment[0])
        for (start, demo), (next_start, next_demo) in itertools.pairwise(segments):
            # Names give the time to a second, and the game does not keep it exactly.
            if lengths.get(demo, 0) >= SEGMENT_STEPS and next_start - start > 1.9 * _SEGMENT_TIME:
                message = (
                    f"it starts {next_start - start} after {demo.video.name}, which is full, so "
                    "a segment between them is missing or the game was paused."
                )
                yield Problem(next_demo.video, None, "missing_segment", message)
