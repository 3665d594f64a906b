"""Cuts a recording into spans, each of which ends in one interaction, and finds where to prompt.

An object whose place is known need not be at the crosshair. In a Doom level, shots find their own
height, and an item that is reached lies below the view.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from envwrappers.demos.step_events import CENTRE, InteractionEvent, StepEvents
from envwrappers.goals import Interaction
from policies.relabelling.settings import RelabelSettings

# Doom's camera, with lengths in blocks of 48 units, and focal lengths in widths and heights.
_EYE_BLOCKS = 41 / 48
_FOCAL_WIDTHS, _FOCAL_HEIGHTS = 3 / 8, 4 / 5
# A medikit is 19 units high, and a barrel 32.
_AIM_BLOCKS, _AIM_BLOCKS_AT_PREY = 8 / 48, 22 / 48
# The (radius, height) of an item, a barrel, a monster and a tree, and how far sprites overhang.
_SIZES_BLOCKS = np.array([(14, 22), (18, 44), (24, 64), (50, 120)]) / 48
_OVERHANG_BLOCKS = 4 / 48
_MARGIN = 0.1
# The weapon widens from its tip to the frame's foot, and its flash covers what is aimed at.
_WEAPON_TOP, _WEAPON_HALF_WIDTHS = 0.63, (0.03, 0.14)
_FLASH_STEPS = 10

# One act can raise several counters: a kill also uses the sword.
_PRECEDENCE = (
    *(Interaction.HUNT, Interaction.MINE, Interaction.CRAFT, Interaction.USE),
    *(Interaction.SWITCH, Interaction.APPROACH),
)
_RESTING_BLOCKS_PER_STEP = 0.02  # A tenth of a walk.
_RESTING_STEPS = 10
# A walk that ends this shortly before an interaction was the way to it.
_STEPS_FROM_ARRIVAL_TO_EVENT = 40
_TELEPORT_BLOCKS_PER_STEP = 5.0  # Above a free fall's top speed.


@dataclass(frozen=True)
class Aim:
    """A point on the object, as (x, y) fractions of one step's frame.

    Attributes:
        boxes: (left, top, right, bottom) of things of several sizes there, if its place is known.
    """

    step: int
    point: tuple[float, float] = CENTRE
    boxes: tuple[tuple[float, ...], ...] = ()


def aim_at(
    place: tuple[float, float, float], is_prey: bool, history: Sequence[StepEvents], steps: range
) -> Aim | None:
    """Return the last of the steps that has a clear view of what stands at the place."""
    for step in reversed(steps):
        now = history[step]
        if now.position is None or now.facing is None:
            continue
        pitch, yaw = map(math.radians, now.facing)
        east, north, up = (there - here for there, here in zip(place, now.position, strict=True))
        if (depth := east * math.cos(yaw) - north * math.sin(yaw)) <= 0:
            continue
        right = -east * math.sin(yaw) - north * math.cos(yaw)
        across, upward = _FOCAL_WIDTHS / depth, _FOCAL_HEIGHTS / depth
        foot = 0.5 + upward * (_EYE_BLOCKS - up) - _FOCAL_HEIGHTS * math.tan(pitch)
        x = 0.5 + across * right
        y = foot - upward * (_AIM_BLOCKS_AT_PREY if is_prey else _AIM_BLOCKS)
        is_in_view = all(_MARGIN < each < 1 - _MARGIN for each in (x, y))
        is_covered = abs(x - 0.5) < np.interp(y, (_WEAPON_TOP, 1), _WEAPON_HALF_WIDTHS, left=0)
        is_dazzled = any(each.attacks for each in history[max(step - _FLASH_STEPS, 0) : step])
        if is_in_view and not (is_covered or is_dazzled):
            boxes = [
                (x - half_width, foot - height, x + half_width, foot + upward * _OVERHANG_BLOCKS)
                for half_width, height in (_SIZES_BLOCKS * (across, upward)).tolist()
            ]
            return Aim(step, (x, y), tuple(boxes))
    return None


@dataclass(frozen=True)
class Span:
    """Steps of a recording, both ends included. The last one's action brings the event about.

    Attributes:
        aim: where to prompt, or ``None`` if no frame has a clear view of the object.
    """

    first_step: int
    last_step: int
    event: InteractionEvent
    aim: Aim | None


def find_spans(history: Sequence[StepEvents], settings: RelabelSettings) -> list[Span]:
    """Return spans in order. None overlaps another, or crosses a pause or a teleport."""
    spans, earliest = [], 0
    for step, now in enumerate(history):
        if now.after_pause or _blocks_moved(history, step - 1, step) > _TELEPORT_BLOCKS_PER_STEP:
            earliest = step
        first = max(earliest, step + 1 - settings.max_steps)
        if now.interactions:
            event = min(now.interactions, key=lambda each: _PRECEDENCE.index(each.interaction))
        elif _blocks_moved(history, first, step) >= settings.approach_blocks and _ends_a_walk(
            history, step
        ):
            event = InteractionEvent(Interaction.APPROACH, None)
        else:
            continue
        if step + 1 - first >= settings.min_steps:
            last = step - settings.lead_steps
            if event.place is None:
                aim: Aim | None = Aim(last, history[last].aim)
            else:
                is_prey = event.interaction is Interaction.HUNT
                aim = aim_at(event.place, is_prey, history, range(first, last + 1))
            spans.append(Span(first, step, event, aim))
        earliest = step + 1
    return spans


def _ends_a_walk(history: Sequence[StepEvents], step: int) -> bool:
    """Whether the player rests from here on, or the recording ends, with no event in sight."""
    ahead = range(step, min(step + _RESTING_STEPS, len(history) - 1))
    return all(
        _blocks_moved(history, each, each + 1) < _RESTING_BLOCKS_PER_STEP for each in ahead
    ) and not any(each.interactions for each in history[step : step + _STEPS_FROM_ARRIVAL_TO_EVENT])


def _blocks_moved(history: Sequence[StepEvents], start: int, end: int) -> float:
    """Return the distance between two steps, or NaN, which fails every comparison."""
    here, there = history[max(start, 0)].position, history[end].position
    return math.dist(here, there) if here and there else math.nan
