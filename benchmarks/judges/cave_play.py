"""Episodes of ``find_cave``, with the engine's truth about each frame."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

import gymnasium as gym
import numpy as np

from envwrappers import CrossViewEnv
from envwrappers.rollout import Rollout
from policies import RandomPolicy

#: The wanderer is the teacher until it is inside, and then random for a while.
TEACHER, RANDOM, WANDERER = "teacher", "random", "wanderer"

_WANDERER_ENTERS_STEPS = (1, 25)
_WANDERER_ROAMS_STEPS = 150


def play(env: gym.Env[Any, Any], player: str, seed: int) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield the frame after each step, and whether it was seen from inside the cave."""
    teacher, random = cast(CrossViewEnv, env.unwrapped).make_teacher(), RandomPolicy(seed)
    rollout = Rollout(env, seed)
    if "in_cave" not in rollout.info:
        raise ValueError("The environment's info has no 'in_cave'. Use Doom's find_cave.")
    teacher.reset(seed)
    handover = int(np.random.default_rng(seed).integers(*_WANDERER_ENTERS_STEPS))
    steps_since_entering, has_roamed = 0, False
    while not (rollout.done or has_roamed):
        wanders = player == WANDERER and steps_since_entering >= handover
        agent = random if player == RANDOM or wanders else teacher
        step = rollout.step(agent.act(rollout.obs))
        yield step.obs["pov"], bool(step.info["in_cave"])
        steps_since_entering += bool(steps_since_entering or step.info["in_cave"])
        has_roamed = wanders and steps_since_entering >= handover + _WANDERER_ROAMS_STEPS
