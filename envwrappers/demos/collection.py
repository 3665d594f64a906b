"""Records an agent over a list of seeds."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from envwrappers.base import Agent
from envwrappers.demos.demo import Demo
from envwrappers.demos.episode_writer import remove_dead_drafts
from envwrappers.demos.folders import scan
from envwrappers.demos.recorder import RecordDemos
from envwrappers.errors import ATTEMPTS_PER_EPISODE, EngineCrashed
from envwrappers.workers import Work, Workers

Env = gym.Env[Any, Any]


def record_episodes(
    make_env: Callable[[], Env],
    make_agent: Callable[[Env], Agent],
    seeds: Iterable[int],
    folder: str | Path,
    *,
    lossless: bool = True,
    details: Mapping[str, Any] | None = None,
    agents_view: Callable[[Env], Env] = lambda env: env,
    workers: int | Workers = 1,
) -> list[Demo]:
    """Return a demonstration for each seed, recording those that the folder lacks.

    An episode counts as recorded when it is complete and has the same seed, engine, task,
    resolution, engine options and agent. One that the engine crashes in is tried three times.

    Args:
        lossless: see ``RecordDemos``.
        details: added to the metadata, where ``"agent"`` is otherwise the agent's class.
        agents_view: wraps the environment in what the agent needs and the recording should not
            hold, such as ``CurrentMask``.
    """
    seeds, folder = [int(seed) for seed in seeds], Path(folder).expanduser().absolute()
    work = _Recording(make_env, make_agent, agents_view, folder, lossless, details or {})
    with Workers.of(workers) as started, contextlib.closing(work):
        demos = work.recorded()
        missing = [seed for seed in dict.fromkeys(seeds) if seed not in demos]
        demos.update(started.run("Recording episodes", work, missing, writes=folder))
    return [demos[seed] for seed in seeds]


class _Studio(NamedTuple):
    recorder: RecordDemos
    view: Env
    agent: Agent


@dataclass
class _Recording(Work[int, Demo]):
    make_env: Callable[[], Env]
    make_agent: Callable[[Env], Agent]
    agents_view: Callable[[Env], Env]
    folder: Path
    lossless: bool
    details: Mapping[str, Any]
    _studio: _Studio | None = None

    def recorded(self) -> dict[Any, Demo]:
        """Return the folder's episodes of this game and agent, by their seeds."""
        wanted = {**self._open().recorder.description, "reset_options": {}, "complete": True}
        return {
            demo.metadata.get("seed"): demo
            for demo in scan(self.folder, on_problem=lambda _: None)
            if all(demo.metadata.get(key) == value for key, value in wanted.items())
        }

    def do(self, job: int) -> Demo:
        for _ in range(ATTEMPTS_PER_EPISODE - 1):
            with contextlib.suppress(EngineCrashed):
                return _record(*self._open(), job)
        return _record(*self._open(), job)

    def redo(self, job: int) -> Demo:
        remove_dead_drafts(self.folder)
        return self.recorded().get(job) or self.do(job)

    def close(self) -> None:
        studio, self._studio = self._studio, None
        if studio:
            with contextlib.closing(studio.recorder):
                studio.recorder.discard_episode()

    def _open(self) -> _Studio:
        if self._studio is None:
            with contextlib.ExitStack() as unless_opened:
                env = unless_opened.enter_context(contextlib.closing(self.make_env()))
                agent = self.make_agent(self.agents_view(env))
                details = {"agent": type(agent).__name__, **self.details}
                recorder = RecordDemos(env, self.folder, lossless=self.lossless, details=details)
                self._studio = _Studio(recorder, self.agents_view(recorder), agent)
                unless_opened.pop_all()
        return self._studio


def _record(recorder: RecordDemos, view: Env, agent: Agent, seed: int) -> Demo:
    recorder.discard_episode()
    obs, _ = view.reset(seed=seed)
    agent.reset(seed=seed)
    terminated = truncated = False
    while not (terminated or truncated):
        obs, _, terminated, truncated, _ = view.step(agent.act(obs))
    assert recorder.last_demo is not None
    return recorder.last_demo
