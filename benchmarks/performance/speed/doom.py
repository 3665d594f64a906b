"""A step of the Doom environment, against the engine that it wraps."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.performance.speed.timing import Conditions, Row, median_ms
from envwrappers.actions import Action, complete_action, noop_action
from envwrappers.doom.controls import MAPPINGS, Controller

# One of each kind of task. A short walk ends none.
_TASKS = ("hunt_fence", "find_cave", "combat_spider")
_TARGET = 0.9
_STEPS_PER_ROUND = 8  # Short, so that both meet the same load, and whole cycles of 2, 2, 2, 1 tics.
_ROUNDS_PER_SCENE = 5


def measure(conditions: Conditions) -> Iterator[Row]:
    for task in _TASKS[:1] if conditions.small else _TASKS:
        with (
            gym.make("CrossView-Doom-v0", task=task) as first,
            gym.make("CrossView-Doom-v0", task=task) as second,
        ):
            yield _row(task, first, second, rounds=1 if conditions.small else 399)


def _row(task: str, env: Any, twin: Any, rounds: int) -> Row:
    """The twin only loads each scene's map. Its game is then called directly, on this thread.

    The two swap parts at every scene, since one process can run faster than another throughout.
    """
    controller, rng = Controller(MAPPINGS["calibrated"]), np.random.default_rng(0)
    actions: list[Action] = []
    presses: list[tuple[list[float], int]] = []
    last_frames: dict[str, np.ndarray] = {}
    matches: list[bool] = []

    def prepare(number: int) -> None:
        nonlocal env, twin
        if number % _ROUNDS_PER_SCENE == 0:
            env, twin = twin, env
            env.reset(seed=number)
            twin.reset(seed=number)
            controller.reset()
        actions[:] = [_wandering(rng) for _ in range(_STEPS_PER_ROUND)]
        presses[:] = [controller.translate(complete_action(action)) for action in actions]

    def step_bare(_: int) -> None:
        game = twin.unwrapped._engine._game
        for values, tics in presses:
            game.make_action(values, tics)
            last_frames["bare"] = game.get_state().screen_buffer

    def step_ours(_: int) -> None:
        for action in actions:
            last_frames["ours"] = env.step(action)[0]["pov"]

    def compare(_: int) -> None:
        matches.append(np.array_equal(last_frames["bare"], last_frames["ours"]))

    turns = {"prepare": prepare, "bare": step_bare, "ours": step_ours, "compare": compare}
    times_ms = median_ms(f"Doom, {task}", turns, rounds)
    return Row(
        f"Doom at 640x360, {task}",
        "step",
        times_ms["bare"] / _STEPS_PER_ROUND,
        times_ms["ours"] / _STEPS_PER_ROUND,
        _TARGET,
        f"the same frame at {sum(matches)} of {len(matches)} checks",
    )


def _wandering(rng: np.random.Generator) -> Action:
    return noop_action() | {
        "forward": int(rng.random() < 0.7),
        "camera": rng.normal((0, 3), (1, 4)),
    }
