"""Times each part of a pipeline by itself, and adds them up for long play."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import gymnasium as gym

from benchmarks.experiments.efficiency.meter import Clock
from benchmarks.experiments.efficiency.pipeline import Pipeline, box_of
from envwrappers.base import Observation
from envwrappers.current_mask import CurrentMask
from envwrappers.rollout import Rollout
from policies import Policy
from policies.relabelling.tracker import Tracker

# A tracked step grows dearer until SAM 2's memory is full.
_SAM_MEMORY_FRAMES = 6
_TRACKED_FRAMES = _SAM_MEMORY_FRAMES + 2
_MASKED_FRAMES = 3


@dataclass(frozen=True)
class NetworkCosts:
    """Seconds. ``new_goal`` is what ROCKET-2 adds to a step in which the goal changes."""

    rocket1_step: float
    rocket2_step: float
    new_goal: float


@dataclass(frozen=True)
class SamCosts:
    """Seconds to mask a box, to start a track from a mask, and to track one frame."""

    mask: float
    start: float
    tracked_step: float


def step_seconds(
    pipeline: Pipeline, networks: NetworkCosts, sam: SamCosts, pointer_seconds: float
) -> float:
    """Return the mean cost of a step, without the engine's."""
    search = pointer_seconds + sam.mask
    if pipeline.rocket == 2:
        return networks.rocket2_step + (search + networks.new_goal) / pipeline.every
    if pipeline.tracks:
        search += sam.start + (pipeline.every - 1) * sam.tracked_step
    return networks.rocket1_step + search / pipeline.every


def sample_play(env: gym.Env[Any, Any], seed: int) -> list[Observation]:
    """Return the teacher's first observations, each with the target's mask on its own frame."""
    rollout = Rollout(CurrentMask(env), seed, max_steps=_TRACKED_FRAMES)
    teacher = env.get_wrapper_attr("make_teacher")()
    teacher.reset(seed=seed)
    return [rollout.obs, *(step.obs for step in rollout.run(teacher.act))]


def time_networks(
    rocket1: Policy, rocket2: Policy, play: Sequence[Observation], clock: Clock
) -> NetworkCosts:
    def acting(policy: Policy, observations: Sequence[Observation]) -> float:
        policy.reset(seed=0)
        return median(_seconds(policy.act, observations, clock)[1:])  # The first warms up.

    same_goal = acting(rocket2, [play[0] | {"pov": obs["pov"]} for obs in play])
    return NetworkCosts(acting(rocket1, play), same_goal, max(acting(rocket2, play) - same_goal, 0))


def time_sam(sam: Tracker, play: Sequence[Observation], clock: Clock) -> SamCosts:
    first, *later = [obs["pov"] for obs in play]
    outline = functools.partial(sam.outline, box=box_of(play[0]["goal_mask"]))
    mask = median(_seconds(outline, later[:_MASKED_FRAMES], clock))
    started = clock()
    track = sam.start(first, play[0]["goal_mask"])
    start = clock() - started
    return SamCosts(mask, start, median(_seconds(track.advance, later, clock)[_SAM_MEMORY_FRAMES:]))


def _seconds(work: Callable[[Any], object], inputs: Iterable[Any], clock: Clock) -> list[float]:
    taken = []
    for each in inputs:
        started = clock()
        work(each)
        taken.append(clock() - started)
    return taken
