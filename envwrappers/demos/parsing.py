"""Streams the lines of a ``.jsonl``, one for each frame, whatever damage it has."""

from __future__ import annotations

import io
import itertools
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from envwrappers.bounded import parse_object
from envwrappers.demos.lines import MOUSE_BUTTONS, Line
from envwrappers.demos.problems import OnProblem, Problem, cause_of

MAX_LINE_CHARACTERS = 1_000_000
SEGMENT_STEPS = 6000  # The recorder starts a new pair of files every five minutes.
MAX_LOST_LINES = SEGMENT_STEPS
_PAUSE_MS = 1000  # Twenty ticks. Shorter gaps are the game running slowly.
_REPORTS_PER_KIND = 10
_REPORTED_ONCE = ("no_input", "no_hotbar", "extra_button", "debug_overlay", "encoding")


def read_lines(file: Path, on_problem: OnProblem) -> Iterator[Line]:
    """Yield the line of each frame. An empty one stands for any that is lost in mid-file."""
    reports: Counter[str] = Counter()

    def report(number: int, kind: str, message: str) -> None:
        reports[kind] += 1
        most = 1 if kind in _REPORTED_ONCE else _REPORTS_PER_KIND
        if reports[kind] <= most:
            more = " Later lines like it are not listed." if reports[kind] == most else ""
            on_problem(Problem(file, number, kind, message + more))

    previous, bad_lines, lost_lines = Line(tick=-1), 0, 0
    for number, text in _numbered_lines(file):
        if lost_lines + bad_lines > MAX_LOST_LINES:
            message = f"over {MAX_LOST_LINES:,} lines are damaged, so the rest is not used."
            on_problem(Problem(file, number, "bad_line", message))
            return
        try:
            line = _parse(text)
        except ValueError as error:
            report(number, "bad_line", f"{cause_of(error)}; the line is not used.")
            bad_lines += 1
            continue
        if bad_lines:
            lost_lines += (lost := _steps_lost(previous, line, bad_lines))
            yield from itertools.repeat(Line(), lost)
        if "\N{REPLACEMENT CHARACTER}" in text:
            report(number, "encoding", "some text is not UTF-8; the action is unaffected.")
        for kind, message in _oddities(line, Line() if bad_lines else previous):
            report(number, kind, message)
        previous, bad_lines = line, 0
        yield line


def _numbered_lines(file: Path) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, cutting short any that would fill the memory."""
    with file.open("rb") as raw:
        # A start that a crash has filled with zeros would pass for UTF-32.
        encoding = json.detect_encoding(raw.peek(4).lstrip(b"\0"))
        with io.TextIOWrapper(raw, encoding, errors="replace") as stream:
            chunks = iter(lambda: stream.readline(MAX_LINE_CHARACTERS), "")
            for number, text in enumerate(chunks, start=1):
                rest = text
                while rest and not rest.endswith("\n"):
                    rest = next(chunks, "")
                if text.strip():
                    yield number, text


def _parse(text: str) -> Line:
    if len(text) >= MAX_LINE_CHARACTERS:
        raise ValueError(f"it has {MAX_LINE_CHARACTERS:,} characters or more")
    line = Line.model_validate(parse_object(text.rstrip("\n")))
    if not line.model_fields_set:
        raise ValueError("it has none of a recording's fields")
    return line


def _steps_lost(before: Line, after: Line, bad_lines: int) -> int:
    """Count by the ticks where they allow it: damage can join lines, or add some."""
    if before.tick is None or after.tick is None:
        return bad_lines
    lost = after.tick - before.tick - 1
    return lost if 0 <= lost < SEGMENT_STEPS else bad_lines


def _oddities(line: Line, previous: Line) -> Iterator[tuple[str, str]]:
    if line.mouse is None or line.keyboard is None:
        yield "no_input", "the mouse or the keyboard is missing, and is taken as idle."
    if line.hotbar is None:
        yield "no_hotbar", "there is no hotbar slot, so changes by the wheel are lost."
    if line.mouse and (extra := set(line.mouse.buttons) - MOUSE_BUTTONS.keys()):
        yield "extra_button", f"mouse button {min(extra)} has no action, and is ignored."
    if line.keyboard and "key.keyboard.f3" in line.keyboard.keys:
        yield "debug_overlay", "F3 is pressed, so frames may show the debug overlay."
    if seconds := pause_seconds(previous, line):
        yield "pause", f"the recording resumes after a pause of {seconds:.1f} s."
    if line.tick is not None and previous.tick is not None and line.tick != previous.tick + 1:
        jump = f"the tick is {line.tick} where {previous.tick + 1} is due"
        yield "tick_jump", f"{jump}, so lines from here on may not match their frames."


def pause_seconds(previous: Line, line: Line) -> float:
    """Return how long the recorder was paused between two lines, or 0."""
    if previous.time_ms is None or line.time_ms is None:
        return 0.0
    gap_ms = line.time_ms - previous.time_ms
    return gap_ms / 1000 if gap_ms >= _PAUSE_MS else 0.0
