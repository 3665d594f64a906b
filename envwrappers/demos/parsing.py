"""Streams the lines of a ``.jsonl``, whatever damage it has."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from envwrappers.demos.keys import MOUSE_BUTTONS
from envwrappers.demos.lines import Line
from envwrappers.demos.problems import LineReporter, OnProblem, Problem, cause_of
from envwrappers.runtime.bounded import parse_object

MAX_LINE_CHARACTERS = 1_000_000
SEGMENT_STEPS = 6000  # The recorder starts a new pair of files every five minutes.
MAX_LOST_LINES = SEGMENT_STEPS
#: Stands for the line of a step whose own is damaged or missing.
LOST = Line()

_PAUSE_MS = 1000  # Twenty ticks. Shorter gaps are the game running slowly.
_TOO_DAMAGED = f"over {MAX_LOST_LINES:,} lines are damaged or missing, so the rest is not used."


def read_lines(file: Path, on_problem: OnProblem) -> Iterator[tuple[int, Line | None]]:
    """Yield each line that is not blank with its number, or ``None`` if it cannot be read."""
    report, previous, bad_lines = LineReporter(file, on_problem), LOST, 0
    for number, text in _numbered_lines(file):
        if bad_lines > MAX_LOST_LINES:
            on_problem(Problem(file, number, "bad_line", _TOO_DAMAGED))
            return
        try:
            line = _parse(text)
        except ValueError as error:
            report(number, "bad_line", f"{cause_of(error)}; the line is not used.")
            previous, bad_lines = LOST, bad_lines + 1
            yield number, None
            continue
        for kind, message in _oddities(line, text):
            report(number, kind, message, most=1)
        if seconds := pause_seconds(previous, line):
            report(number, "pause", f"the recording resumes after a pause of {seconds:.1f} s.")
        previous = line
        yield number, line


def lines_by_step(file: Path, steps: Iterable[int | None], on_problem: OnProblem) -> Iterator[Line]:
    """Yield the line of each step, or ``LOST``.

    Args:
        steps: that of each readable line, from ``Timing.steps``.
    """
    report, steps = LineReporter(file, on_problem), iter(steps)
    due = bad_lines = lost = 0
    for number, line in read_lines(file, on_problem):
        if line is None:
            bad_lines += 1
            continue
        if (step := next(steps, None)) is None:
            message = f"its tick, {line.tick}, is repeated or out of order; the line is not used."
            report(number, "tick_jump", message)
            continue
        if (lost := lost + step - due) > MAX_LOST_LINES:
            on_problem(Problem(file, number, "bad_line", _TOO_DAMAGED))
            return
        if step > due and not bad_lines:
            missing = steps_named(due, step - 1)
            report(number, "tick_jump", f"by the ticks, no line has {missing}, which is left out.")
        elif not due and line.tick not in (None, step):
            report(number, "tick_jump", f"the ticks start at {line.tick}, taken as step {step}.")
        yield from [LOST] * (step - due)
        yield line
        due, bad_lines = step + 1, 0


def steps_named(first: int, last: int) -> str:
    return f"step {first}" if first == last else f"the run of steps {first} to {last}"


def pause_seconds(previous: Line, line: Line) -> float:
    """Return how long the recorder was paused between two lines, or 0."""
    if previous.time_ms is None or line.time_ms is None:
        return 0.0
    gap_ms = line.time_ms - previous.time_ms
    return gap_ms / 1000 if gap_ms >= _PAUSE_MS else 0.0


def _numbered_lines(file: Path) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, cutting short any that would fill the memory."""
    with file.open(encoding="utf-8-sig", errors="replace") as stream:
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
    if "\0" in text[:4]:
        raise ValueError("it has zero bytes, from damage or from being saved as UTF-16, not UTF-8")
    line = Line.model_validate(parse_object(text.rstrip("\n")))
    if not line.model_fields_set:
        raise ValueError("it has none of a recording's fields")
    return line


def _oddities(line: Line, text: str) -> Iterator[tuple[str, str]]:
    if "\N{REPLACEMENT CHARACTER}" in text:
        yield "encoding", "some text is not UTF-8; the action is unaffected."
    if line.mouse is None or line.keyboard is None:
        yield "no_input", "the mouse or the keyboard is missing, and is taken as idle."
    if line.hotbar is None:
        yield "no_hotbar", "there is no hotbar slot, so changes by the wheel are lost."
    if line.mouse and (extra := set(line.mouse.buttons) - MOUSE_BUTTONS.keys()):
        yield "extra_button", f"mouse button {min(extra)} has no action, and is ignored."
    if line.keyboard and "key.keyboard.f3" in line.keyboard.keys:
        yield "debug_overlay", "F3 is pressed, so frames may show the debug overlay."
