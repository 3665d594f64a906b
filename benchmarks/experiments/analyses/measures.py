"""What one traced episode, or its scene, says about how an agent fails."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from benchmarks.experiments.analyses.tracer import NOTHING, TARGET, Step
from envwrappers.doom.tasks.scene import Camera, Scene

BLOCK_UNITS = 48
STALL_STEPS = 10
_STILL_UNITS_PER_STEP = 1.0  # Walking covers 9.5.
_LAST_STEPS = 20
_SETTLED_STEPS = 5
_REAL_TURN_DEGREES = 1.0

ORDERS = ("same order", "other order, target in the same place", "target in another place")
BANNERS = ("its own banner is nearest in both views", "another banner is nearer in a view")


def order_between_views(scene: Scene, viewpoint: str) -> str:
    """Compare the look-alikes' left-to-right order from the start and from the goal camera."""
    here, there = scene.left_to_right(scene.start), scene.left_to_right(scene.cameras[viewpoint])
    if here == there:
        return ORDERS[0]
    return ORDERS[1] if here.index(scene.target) == there.index(scene.target) else ORDERS[2]


def banner_between_views(scene: Scene, viewpoint: str) -> str:
    """Say whether, by bearing, both cameras show the target's own banner nearest to it."""

    def is_plain(camera: Camera) -> bool:
        target = camera.bearing_to(*scene.sites[scene.target].middle)
        gaps = [abs(camera.bearing_to(each.x, each.y) - target) for each in scene.landmarks]
        return gaps.index(min(gaps)) == scene.target

    return BANNERS[not (is_plain(scene.start) and is_plain(scene.cameras[viewpoint]))]


def follows(steps: Sequence[Step]) -> bool:
    """Say whether its point is on the target for most of these steps."""
    return sum(step.pointed == TARGET for step in steps) > len(steps) / 2


def stops_short(steps: Sequence[Step]) -> bool:
    """Say whether it ever stood for half a second, out of reach by a block or less.

    It must be pointing at the target: one that stands to search has not misjudged the distance.
    """
    stalled = (
        not step.walk and step.pointed in (TARGET, None) and 0 < step.units_short <= BLOCK_UNITS
        for step in steps
    )
    return any(stall and len([*run]) >= STALL_STEPS for stall, run in itertools.groupby(stalled))


def reversals(steps: Sequence[Step]) -> int:
    """Count the turns of a degree or more that the very next step answers the other way."""
    turns = itertools.pairwise(step.yaw_degrees for step in steps)
    return sum(a * b < 0 and min(abs(a), abs(b)) >= _REAL_TURN_DEGREES for a, b in turns)


def walk_changes(steps: Sequence[Step]) -> int:
    return sum(before.walk != after.walk for before, after in itertools.pairwise(steps))


def cause_of(failure: str, steps: Sequence[Step]) -> str:
    """Refine a judge's reason by what the policy pointed at, and how it moved at the end."""
    if failure == "wrong_target":
        return f"wrong target: {_why_wrong(steps)}"
    if failure == "timeout":
        return f"timeout: {_why_late(steps[-_LAST_STEPS:])}"
    return failure.replace("_", " ")


def _why_wrong(steps: Sequence[Step]) -> str:
    choices = [step.pointed for step in steps if step.pointed not in (None, NOTHING)]
    if not choices:
        return "pointed at nothing"
    if choices[-_SETTLED_STEPS:].count(TARGET) > len(choices[-_SETTLED_STEPS:]) / 2:
        return "pointed at the target, and hit another"
    spells = (len([*run]) for choice, run in itertools.groupby(choices) if choice == TARGET)
    if max(spells, default=0) >= _SETTLED_STEPS:
        return "had the target, then switched"
    return "never settled on the target"


def _why_late(last: Sequence[Step]) -> str:
    if stops_short(last):
        return "stopped short"
    if sum(step.pointed == NOTHING for step in last) > len(last) / 2:
        return "still searching"
    if all(step.units_short <= 0 for step in last):
        return "within reach, and did not finish"
    moved = math.dist((last[0].x, last[0].y), (last[-1].x, last[-1].y))
    if moved >= _STILL_UNITS_PER_STEP * len(last):
        return "still on its way"
    walking = sum(bool(step.walk) for step in last) > len(last) / 2
    return "walking on the spot" if walking else "standing far off"
