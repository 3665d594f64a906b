"""Records an agent over a list of seeds."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym

from envwrappers.base import Agent
from envwrappers.demos.demo import Demo
from envwrappers.demos.folders import scan
from envwrappers.demos.recorder import RecordDemos
from envwrappers.errors import EngineCrashed
from envwrappers.progress import track

_ATTEMPTS_PER_EPISODE = 3


def record_episodes(
    make_env: Callable[[], gym.Env[Any, Any]],
    make_agent: Callable[[gym.Env[Any, Any]], Agent],
    seeds: Iterable[int],
    folder: str | Path,
    *,
    lossless: bool = True,
    details: Mapping[str, Any] | None = None,
) -> list[Demo]:
    """Return a demonstration for each seed, recording those that the folder lacks.

    An episode counts as recorded when it is complete and has the same seed, engine, task,
    resolution, engine options and agent. One that the engine crashes in is tried three times.

    Args:
        lossless: see ``RecordDemos``.
        details: added to the metadata, where ``"agent"`` is otherwise the agent's class.
    """
    seeds = [int(seed) for seed in seeds]
    with contextlib.closing(make_env()) as env:
        agent = make_agent(env)
        details = {"agent": type(agent).__name__, **(details or {})}
        recorder = RecordDemos(env, folder, lossless=lossless, details=details)
        wanted = {**recorder.description, "reset_options": {}, "complete": True}
        demos = {
            demo.metadata.get("seed"): demo
            for demo in scan(recorder.folder, on_problem=lambda _: None)
            if all(demo.metadata.get(key) == value for key, value in wanted.items())
        }
        missing = [seed for seed in dict.fromkeys(seeds) if seed not in demos]
        try:
            for seed in track(missing, "Recording episodes"):
                demos[seed] = _record_with_retries(recorder, agent, seed)
        finally:
            recorder.discard_episode()
    return [demos[seed] for seed in seeds]


def _record_with_retries(recorder: RecordDemos, agent: Agent, seed: int) -> Demo:
    for _ in range(_ATTEMPTS_PER_EPISODE - 1):
        with contextlib.suppress(EngineCrashed):
            return _record(recorder, agent, seed)
    return _record(recorder, agent, seed)


def _record(recorder: RecordDemos, agent: Agent, seed: int) -> Demo:
    recorder.discard_episode()
    obs, _ = recorder.reset(seed=seed)
    agent.reset(seed=seed)
    terminated = truncated = False
    while not (terminated or truncated):
        obs, _, terminated, truncated, _ = recorder.step(agent.act(obs))
    assert recorder.last_demo is not None
    return recorder.last_demo
