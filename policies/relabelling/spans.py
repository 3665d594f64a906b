"""Cuts a recording into spans, each of which ends in one interaction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from envwrappers.demos.step_events import InteractionEvent, StepEvents
from envwrappers.goals import Interaction
from policies.relabelling.aiming import Aim, aim_at
from policies.relabelling.settings import RelabelSettings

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
