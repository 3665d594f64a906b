"""Times an episode from its first frame, so that the first mask counts and the loading does not."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym

from benchmarks.core.evaluator import Event
from envwrappers.actions import Action
from envwrappers.base import Info, Observation

Clock = Callable[[], float]

_EVENT = "episode_timed"


def clock_for(device: str) -> Clock:
    """CPU time is steady on a busy machine, but would miss an accelerator's work."""
    return time.process_time if device == "cpu" else time.perf_counter


class Meter(gym.Wrapper[Observation, Action, Observation, Action]):
    """Put it inside the wrappers that make masks. It adds the time to the last step's events."""

    def __init__(self, env: gym.Env[Observation, Action], clock: Clock) -> None:
        super().__init__(env)
        self._clock = clock

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        opening = self.env.reset(seed=seed, options=options)
        self._started = self._clock()
        return opening

    def step(self, action: Action) -> tuple[Observation, SupportsFloat, bool, bool, Info]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            timed = {"event": _EVENT, "seconds": self._clock() - self._started}
            info = info | {"events": [*info.get("events", ()), timed]}
        return obs, reward, terminated, truncated, info


def note_seconds(agent: Any, events: Sequence[Event]) -> dict[str, float]:
    """A trial's ``take_notes``."""
    return {"seconds": next(event["seconds"] for event in events if event["event"] == _EVENT)}
