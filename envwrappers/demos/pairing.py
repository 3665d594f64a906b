"""Decides which step each line of a ``.jsonl`` is, and which frame of the video shows that step.

OpenAI's recorder and ours write one frame for each line, however long a tick takes. A screen
recorder writes frames by the clock. The counts and the durations tell which kind made the files.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from envwrappers.actions import STEPS_PER_SECOND
from envwrappers.demos.parsing import MAX_LOST_LINES, read_lines
from envwrappers.demos.video import ROUNDING_MS

STEP_MS = 1000 / STEPS_PER_SECOND

_RATE_TOLERANCE = 0.25
_COUNT_TOLERANCE = 0.02
# Outside these intervals between lines, ``milli`` is in some other unit.
_LEAST_INTERVAL_MS, _MOST_INTERVAL_MS = 2, 1000


@dataclass(frozen=True)
class Timing:
    """What the readable lines of a file say of time, each list having an entry for each.

    Attributes:
        places: its number from 0, among the lines that are not blank.
        is_ours: our recorder wrote the file, so its ticks count from 0.
    """

    places: list[int]
    ticks: list[int | None]
    times_ms: list[float | None]
    is_ours: bool

    @classmethod
    def of(cls, file: Path) -> Timing:
        places, ticks, times_ms, is_ours = [], [], [], False
        for place, (_, line) in enumerate(read_lines(file, lambda _: None)):
            if line is not None:
                places.append(place)
                ticks.append(line.tick)
                times_ms.append(line.time_ms)
                is_ours |= line.exact_camera is not None
        return cls(places, ticks, times_ms, is_ours)

    @property
    def is_plain(self) -> bool:
        """Whether line i is step i, whatever the video holds."""
        pairs = zip(self.ticks, self.places, strict=True)
        return all(tick in (None, place) for tick, place in pairs)

    def steps(self, frames_ms: np.ndarray | None = None) -> list[int | None]:
        """Return each line's step, or ``None`` for a line that is repeated or out of order.

        Args:
            frames_ms: the video's times. They tell lines that were lost from a counter that
                began late, or went on while nothing was recorded.
        """
        ticks = self._rising_ticks()
        kept = [(tick, at) for tick, at in zip(ticks, self.places, strict=True) if tick is not None]
        in_order: list[int | None] = list(self.places)
        if self.is_plain or not kept:
            return in_order
        first_tick, first_place = kept[0]
        late = 0 if self.is_ours else max(first_tick - first_place, 0)
        from_first_line = [None if tick is None else tick - late for tick in ticks]
        lengths = []
        if frames_ms is not None and len(frames_ms):
            lengths = [len(frames_ms), round(frames_ms[-1] / STEP_MS) + 1]
        for steps in (from_first_line, ticks, in_order):
            if any(length - count_of(steps) in (0, 1) for length in lengths):
                return steps
        if 2 * len(kept) < len(ticks):
            return in_order
        # Counting from 1 is far commoner than the loss of just the first line.
        is_start_lost = (first_place or late > 1) and first_tick < max(lengths, default=0)
        is_start_damaged = first_place and first_tick < MAX_LOST_LINES
        return ticks if is_start_lost or is_start_damaged else from_first_line

    def clock_ms(self, steps: Sequence[int | None]) -> np.ndarray | None:
        """Return when each step began, counted from the first, if the lines tell."""
        timed = [pair for pair in zip(steps, self.times_ms, strict=True) if None not in pair]
        if len(timed) < 2 or count_of(steps) > len(steps) + MAX_LOST_LINES:
            return None
        numbers, times_ms = np.array(timed, float).T
        interval_ms = np.median(np.diff(times_ms) / np.diff(numbers))
        if not _LEAST_INTERVAL_MS <= interval_ms <= _MOST_INTERVAL_MS:
            return None
        every = np.arange(count_of(steps))
        beyond = every - every.clip(numbers[0], numbers[-1])
        clock_ms = np.interp(every, numbers, times_ms) + beyond * interval_ms
        return clock_ms - clock_ms[0]

    def _rising_ticks(self) -> list[int | None]:
        rising: list[int | None] = []
        last_tick = last_place = -1
        following = itertools.chain(self.ticks[1:], [None])
        for tick, place, next_tick in zip(self.ticks, self.places, following, strict=False):
            tick = last_tick + place - last_place if tick is None else tick
            # Or one wrong digit would cost every line until the count had caught up.
            is_stray = next_tick is not None and last_tick < next_tick < tick
            rising.append(None if tick <= last_tick or is_stray else tick)
            if rising[-1] is not None:
                last_tick, last_place = tick, place
        return rising


def count_of(steps: Sequence[int | None]) -> int:
    """Return how many steps there are, with those whose lines are lost."""
    return 1 + max((step for step in steps if step is not None), default=-1)


@dataclass(frozen=True)
class Pairing:
    """Which frame shows each step.

    Attributes:
        steps: see ``Timing.steps``.
        frames: the number of the nearest frame to step 0, 1, 2 and so on, while the video lasts.
        is_near: for each of those, whether it is near enough to be what the player saw.
        step_ms: how long a step usually took.
    """

    steps: list[int | None]
    frames: np.ndarray
    is_near: np.ndarray
    step_ms: float


def pair(timing: Timing, frames_ms: np.ndarray) -> Pairing:
    """Pair lines with the frames that a video shows at these times, the first of which is 0."""
    steps = timing.steps(frames_ms)
    count = min(count_of(steps), len(steps) + MAX_LOST_LINES)
    clock_ms = timing.clock_ms(steps)
    if count and len(frames_ms) > 1 and _goes_by_time(timing, count, clock_ms, frames_ms):
        steps_ms = STEP_MS * np.arange(count) if clock_ms is None else clock_ms
        return _by_time(steps, steps_ms, frames_ms)
    step_ms = _interval_ms(frames_ms if clock_ms is None else clock_ms)
    return Pairing(steps, np.arange(len(frames_ms)), np.ones(len(frames_ms), bool), step_ms)


def _goes_by_time(
    timing: Timing, count: int, clock_ms: np.ndarray | None, frames_ms: np.ndarray
) -> bool:
    frame_ms, spare_frames = _interval_ms(frames_ms), len(frames_ms) - count
    overhang_ms = frames_ms[-1] - (STEP_MS * (count - 1) if clock_ms is None else clock_ms[-1])
    step_ms = STEP_MS if clock_ms is None else _interval_ms(clock_ms)
    lasts_as_long = abs(overhang_ms - step_ms / 2) <= max(step_ms, frame_ms)
    has_only_a_clock = clock_ms is not None and all(tick is None for tick in timing.ticks)
    slots = (frames_ms / frame_ms).round()
    is_on_beat = _are_equal(frames_ms, slots * frames_ms[-1] / max(slots[-1], 1))
    if spare_frames in (0, 1):
        # A dropped frame leaves the later ones on the beat, and a late frame does not.
        has_dropped_one = not spare_frames and is_on_beat and slots[-1] == count
        return bool(lasts_as_long and (has_dropped_one or has_only_a_clock))
    if lasts_as_long or has_only_a_clock:
        return True
    if rates_differ(step_ms, frame_ms):
        return clock_ms is not None or abs(spare_frames) > _COUNT_TOLERANCE * count
    return not _are_equal(frames_ms, STEP_MS * np.arange(len(frames_ms)))


def _by_time(steps: list[int | None], steps_ms: np.ndarray, frames_ms: np.ndarray) -> Pairing:
    step_ms = _interval_ms(steps_ms)
    reach_ms = STEP_MS / 2 + ROUNDING_MS
    # The steps go on past the lines, so that the frame of the ending is found, and spare video.
    wanted_ms = np.append(steps_ms, steps_ms[-1] + step_ms * np.arange(1, 3))
    rising_ms = np.maximum.accumulate(wanted_ms)
    rising_ms = rising_ms[rising_ms <= frames_ms[-1] + reach_ms]
    frames = np.searchsorted((frames_ms[1:] + frames_ms[:-1]) / 2, rising_ms)
    is_near = np.abs(frames_ms[frames] - wanted_ms[: len(frames)]) <= reach_ms
    return Pairing(steps, frames, is_near, step_ms)


def rates_differ(interval_ms: float, other_ms: float) -> bool:
    return abs(interval_ms - other_ms) > _RATE_TOLERANCE * max(interval_ms, other_ms)


def _interval_ms(times_ms: np.ndarray) -> float:
    """Return the usual interval, which neither a gap nor the rounding of each time moves."""
    intervals = np.diff(times_ms)
    if not (intervals := intervals[intervals > 0]).size:
        return STEP_MS
    usual = np.quantile(intervals, 0.5, method="lower")
    return float(intervals[np.abs(intervals - usual) <= ROUNDING_MS].mean())


def _are_equal(times_ms: np.ndarray, others_ms: np.ndarray) -> bool:
    return bool((np.abs(times_ms - others_ms) <= ROUNDING_MS).all())
