"""What each step of a recording did to the world, from our events or a contractor's counters."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from envwrappers.actions import Action
from envwrappers.demos.demo import Demo
from envwrappers.demos.lines import WINDOW_HEIGHT, WINDOW_WIDTH, Line
from envwrappers.demos.parsing import LOST, pause_seconds
from envwrappers.demos.playback import read_records
from envwrappers.demos.problems import OnProblem, Problem, cause_of
from envwrappers.goals import Interaction

CENTRE = (0.5, 0.5)

_INTERACTION_OF_EVENT = {
    **dict.fromkeys(("kill_entity", "killed"), Interaction.HUNT),
    **dict.fromkeys(("mine_block", "broken", "dug"), Interaction.MINE),
    "craft_item": Interaction.CRAFT,
    **dict.fromkeys(("use_item", "placed", "opened", "closed"), Interaction.USE),
    "arrived": Interaction.APPROACH,
}
# Most of Minecraft's "custom" counters are clocks and distances. These ones mean a block was used.
_BLOCK_USES = ("open_", "interact_with_", "inspect_", "sleep_in_bed", "bell_ring", "use_cauldron")
# Minecraft counts a tool as used at each hit, so an item's use needs the button shortly before.
_USE_BUTTON_STEPS = 5
# In a Doom level these fill the view of a player who has reached them.
WALL_OBJECTS = ("Door", "Switch")
_MOST_PUSH_UNITS = 96
# Other engines measure in blocks.
_UNITS_PER_BLOCK = {"CrossView-Doom-v0": 48, "CrossView-DMLab-v0": 48, "CrossView-Unreal-v0": 100}


@dataclass(frozen=True)
class InteractionEvent:
    """One interaction.

    Attributes:
        object: the game's name for what was acted on, or for the item.
        place: where it stood, in blocks, if it need not have been at the crosshair.
    """

    interaction: Interaction
    object: str | None
    place: tuple[float, float, float] | None = None


@dataclass(frozen=True)
class StepEvents:
    """One step, and what followed from its action.

    Attributes:
        position: where the step began, in blocks, if the recording tells.
        aim: the crosshair or, in a GUI, the pointer, as (x, y) fractions of the frame.
        facing: (pitch, yaw) degrees, if the recording tells.
    """

    interactions: list[InteractionEvent] = field(default_factory=list)
    position: tuple[float, float, float] | None = None
    aim: tuple[float, float] = CENTRE
    after_pause: bool = False
    facing: tuple[float, float] | None = None
    attacks: bool = False


class _Event(BaseModel):
    event: str
    object: str | None = None
    x: Any = None
    y: Any = None
    z: Any = None


class _Position(BaseModel):
    x: FiniteFloat
    y: FiniteFloat
    z: FiniteFloat
    pitch: FiniteFloat | None = None
    yaw: FiniteFloat | None = None


class _Report(BaseModel):
    """What the game says with one frame."""

    pose: _Position | None = None
    events: list[_Event] = Field(default_factory=list)
    failure: Any = None
    stats: dict[str, FiniteFloat | dict[str, FiniteFloat]] | None = None
    goal_interaction: Interaction = Interaction.NONE


def read_step_events(demo: Demo, on_problem: OnProblem) -> list[StepEvents]:
    """Return the events of each step, without opening the video."""
    records = [
        # The counters of a whole segment would take hundreds of megabytes.
        (line if line is LOST else line.model_copy(update={"stats": None}), action, report)
        for line, action, report in _with_counter_events(demo, on_problem)
    ]
    is_ours = bool(demo.metadata) or demo.annotations_file.exists()
    reports = list(_our_reports(demo, on_problem)) if is_ours else [x[2] for x in records]
    reports += [_Report()] * (len(records) + 1 - len(reports))
    units = _UNITS_PER_BLOCK.get(demo.metadata.get("engine", ""), 1)

    options = demo.metadata.get("engine_options")
    is_in_a_level = isinstance(options, dict) and "scenario" in options

    history, previous, hits = [], Line(), list[_Event]()
    for step, (line, action, _) in enumerate(records):
        recent = records[max(0, step + 1 - _USE_BUTTON_STEPS) : step + 1]
        used = any(each["use"] for _, each, _ in recent)
        before, after = reports[step : step + 2]
        pose = before.pose
        hits += (event for event in after.events if event.event == "touched")
        interactions = [
            InteractionEvent(
                interaction, event.object, _place(event, hits, pose) if is_in_a_level else None
            )
            for event in (after.events if line is not LOST else ())
            if (interaction := _interaction(event.event, before.goal_interaction, used, after))
        ]
        position = (pose.x / units, pose.y / units, pose.z / units) if pose else None
        facing = (pose.pitch or 0, pose.yaw) if pose and pose.yaw is not None else None
        paused = previous is LOST or pause_seconds(previous, line) > 0
        attacks = bool(action["attack"])
        history.append(StepEvents(interactions, position, _aim(line), paused, facing, attacks))
        previous = line
    return history


def _interaction(event: str, of_goal: Interaction, used: bool, after: _Report) -> Interaction:
    if event == "finished":  # Doom's word for a kill or a use, which is the goal's unless it fails.
        did_another = after.failure and (
            after.failure == "wrong_interaction" or used != (of_goal is Interaction.USE)
        )
        return Interaction.NONE if did_another or of_goal is Interaction.APPROACH else of_goal
    if event == "use_item" and not used:
        return Interaction.NONE
    if event.startswith(_BLOCK_USES):
        return Interaction.USE
    return _INTERACTION_OF_EVENT.get(event, Interaction.NONE)


def _place(
    event: _Event, hits: Sequence[_Event], pose: _Position | None
) -> tuple[float, float, float] | None:
    """Return where a thing in a Doom level stood before any shot pushed it."""
    if pose is None or event.object in WALL_OBJECTS:
        return None
    try:
        places = [
            _Position(x=each.x, y=each.y, z=pose.z if each.z is None else each.z)
            for each in (*hits, event)
            if each.object == event.object
        ]
    except ValidationError:
        return None
    last = places[-1]
    first = next(at for at in places if math.hypot(at.x - last.x, at.y - last.y) < _MOST_PUSH_UNITS)
    units = _UNITS_PER_BLOCK["CrossView-Doom-v0"]
    return first.x / units, first.y / units, first.z / units


def _aim(line: Line) -> tuple[float, float]:
    if not (line.gui_open and line.mouse):
        return CENTRE
    x, y = line.mouse.x / WINDOW_WIDTH, line.mouse.y / WINDOW_HEIGHT
    return min(max(x, 0.0), 1.0), min(max(y, 0.0), 1.0)


def _our_reports(demo: Demo, on_problem: OnProblem) -> Iterator[_Report]:
    try:
        for note in demo.annotations():
            told = {
                key: note.info[key] for key in ("pose", "events", "failure") if key in note.info
            }
            yield _Report(**told, goal_interaction=note.goal.interaction)
    except ValueError as error:
        message = f"{cause_of(error)}; later events are lost."
        on_problem(Problem(demo.annotations_file, None, "bad_side_file", message))


def _with_counter_events(
    demo: Demo, on_problem: OnProblem
) -> Iterator[tuple[Line, Action, _Report]]:
    """Yield each record, with an event for each counter that has risen since the last."""
    totals: dict[tuple[str, str], float] | None = None
    faults = itertools.count()
    for number, (line, action) in enumerate(read_records(demo, on_problem), 1):
        pose = None if line.xpos is None else {"x": line.xpos, "y": line.ypos, "z": line.zpos}
        try:
            report = _Report.model_validate({"pose": pose, "stats": line.stats})
        except ValidationError as error:
            report = _Report()
            if next(faults) == 0:
                message = f"in record {number}, {cause_of(error)}; such records tell no events."
                on_problem(Problem(demo.actions_file, None, "bad_stats", message))
        if report.stats is not None:
            counters = dict(_flat_counters(report.stats))
            if totals is None:  # Totals carry over from earlier segments.
                totals = counters
            risen = {key: count for key, count in counters.items() if count > totals.get(key, 0)}
            totals |= risen
            report.stats = None
            report.events = [_counter_event(*key) for key in risen]
        yield line, action, report


def _flat_counters(stats: Mapping[str, Any]) -> Iterator[tuple[tuple[str, str], float]]:
    """Yield ((kind, name), total), from OpenAI's joined keys or MineRL's nested ones."""
    for key, value in stats.items():
        kind, _, name = key.partition(":")
        for each, total in value.items() if isinstance(value, dict) else [(name, value)]:
            yield (kind, each), total


def _counter_event(kind: str, name: str) -> _Event:
    kind, name = kind.removeprefix("minecraft."), name.removeprefix("minecraft.")
    return _Event(event=name) if kind == "custom" else _Event(event=kind, object=name)
