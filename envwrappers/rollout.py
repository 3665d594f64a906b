"""The one loop that plays an episode, for benchmarks, teachers, recordings and the page.

``play`` runs an agent to the end. ``Rollout.run`` yields each step, and ``Rollout.step`` takes
one action, for a caller that keeps the clock or acts for several games at once.

>>> import gymnasium as gym
>>> rollout = Rollout(gym.make("CartPole-v1"), seed=0, max_steps=3)
>>> [step.reward for step in rollout.run(lambda obs: 1)], rollout.total_reward, rollout.done
([1.0, 1.0, 1.0], 3.0, True)
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium as gym

from envwrappers.base import Agent, Info, Observation

#: A task that has had no scene in so many seeds is taken to have none.
SEEDS_TRIED = 8


class Step(NamedTuple):
    """An action, with the observation that was ``seen`` before it and what came of it."""

    seen: Observation
    action: Any
    obs: Observation
    reward: float
    info: Info


class Observer:
    """Watches episodes. A subclass writes the methods that it needs."""

    def on_reset(self, rollout: Rollout) -> None:
        """The first observation has arrived."""

    def on_step(self, rollout: Rollout, step: Step) -> None:
        """A step has been played. After the last one, ``rollout.done`` is true."""


class Rollout:
    """One episode of any Gymnasium environment. Making it resets the environment.

    Args:
        options: for ``reset``.
        max_steps: stop after so many, even if the environment would go on.

    Attributes:
        obs: the latest observation, which ``run`` gives to the agent next.
        info: the latest.
        reset_info: the first.
        seconds: what ``run`` spent in the agent and the environment, without the observers.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        observers: Sequence[Observer] = (),
        max_steps: int | None = None,
    ) -> None:
        self.env, self.seed = env, seed
        self.steps, self.total_reward, self.seconds = 0, 0.0, 0.0
        self.terminated = self.truncated = False
        self._observers, self._max_steps = observers, max_steps
        self.obs, self.info = env.reset(seed=seed, options=dict(options) if options else None)
        self.reset_info = self.info
        for observer in observers:
            observer.on_reset(self)

    @property
    def done(self) -> bool:
        out_of_steps = self._max_steps is not None and self.steps >= self._max_steps
        return self.terminated or self.truncated or out_of_steps

    @property
    def success(self) -> bool | None:
        """The latest ``success`` or ``is_success`` of ``info``; ``None`` where nothing judges."""
        verdict = self.info.get("success", self.info.get("is_success"))
        return None if verdict is None else bool(verdict)

    @property
    def failure(self) -> str | None:
        """Why an episode that is over was lost: the judge's reason, or else how it ended."""
        if self.success:
            return None
        if reason := self.info.get("failure"):
            return reason
        if self.success is None or not self.done:
            return None
        return "ended" if self.terminated and not self.truncated else "timeout"

    def step(self, action: Any) -> Step:
        """Play one action."""
        return self._observed(self._advance(action))

    def run(self, act: Callable[[Observation], Any]) -> Iterator[Step]:
        """Play what ``act`` returns for each observation until the end, yielding each step."""
        while not self.done:
            started = time.perf_counter()
            step = self._advance(act(self.obs))
            self.seconds += time.perf_counter() - started
            yield self._observed(step)

    def finish(self, act: Callable[[Observation], Any]) -> None:
        """Like ``run``, for a caller that leaves the steps to its observers."""
        for _ in self.run(act):
            pass

    def _advance(self, action: Any) -> Step:
        seen = self.obs
        self.obs, reward, terminated, truncated, self.info = self.env.step(action)
        self.terminated, self.truncated = bool(terminated), bool(truncated)
        self.steps += 1
        self.total_reward += float(reward)
        return Step(seen, action, self.obs, float(reward), self.info)

    def _observed(self, step: Step) -> Step:
        for observer in self._observers:
            observer.on_step(self, step)
        return step


def play(
    env: gym.Env[Any, Any],
    agent: Agent,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    observers: Sequence[Observer] = (),
    max_steps: int | None = None,
) -> Rollout:
    """Reset the environment and then the agent with one seed, and play the whole episode."""
    rollout = Rollout(env, seed, options, observers=observers, max_steps=max_steps)
    agent.reset(seed=seed)
    rollout.finish(agent.act)
    return rollout


def leave_out(seed: int, reason: ValueError, tried: int, seeds: int, has_played: bool) -> None:
    """Say that a seed has no scene, or raise the reason if the task seems never to have one."""
    if not has_played and tried >= min(seeds, SEEDS_TRIED):
        raise type(reason)(f"None of {tried} seed(s) has a scene. Seed {seed}: {reason}")
    print(f"Seed {seed} is left out: {reason}", file=sys.stderr, flush=True)
