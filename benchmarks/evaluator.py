"""Plays any policy in any Gymnasium environment, and records how each episode ended."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from benchmarks.clips import ClipRecorder
from benchmarks.episode import Episode
from benchmarks.journal import Journal
from benchmarks.workers import Workers
from envwrappers import CrossViewEnv, EngineCrashed
from envwrappers.base import Agent
from policies import Policy

__all__ = ["Episode", "Trial", "evaluate"]

ATTEMPTS_PER_EPISODE = 3

Event = Mapping[str, Any]


@dataclass(frozen=True)
class Trial:
    """One agent on one task: a cell of the results table.

    With more than one worker, the functions must be picklable. Trials whose ``make_env`` are
    equal share their engines.

    Attributes:
        condition: the name of the table's column.
        reset_options: passed to every ``reset``.
        clip: whether to film the first seed's episode.
        make_recorder: what films it, given the agent; by default the goal beside the agent's view.
        take_notes: turns the agent and the engine's events into JSON data, at an episode's end.
        identity: a string that changes whenever the agent or the environment does. Only a trial
            that has one takes episodes from a journal.
    """

    condition: str
    task: str
    make_env: Callable[[], gym.Env[Any, Any]]
    make_agent: Callable[[gym.Env[Any, Any]], Agent]
    seeds: Sequence[int]
    reset_options: Mapping[str, Any] = field(default_factory=dict)
    clip: bool = False
    make_recorder: Callable[[Any], ClipRecorder] | None = None
    take_notes: Callable[[Any, Sequence[Event]], Mapping[str, Any]] | None = None
    identity: str | None = None

    def films(self, seed: int) -> bool:
        return self.clip and seed == self.seeds[0]


def evaluate(
    trials: Sequence[Trial], workers: int | Workers = 1, journal: str | Path | None = None
) -> list[Episode]:
    """Play every trial's seeds, showing progress. Results keep that order, whatever ``workers``.

    An episode is won when its last ``info`` has a true ``success`` or ``is_success``. Episodes
    are appended to ``journal`` as they come in, and those already there are not played again.
    """
    if isinstance(workers, int):
        with Workers(workers) as started:
            return evaluate(trials, started, journal)
    kept = Journal(journal)
    wanted = [(number, seed) for number, trial in enumerate(trials) for seed in trial.seeds]
    episodes: dict[tuple[int, int], Episode] = {}
    for number, seed in wanted:
        trial = trials[number]
        episode = kept.find(trial.identity, trial.task, seed)
        if episode and (episode.clip or not trial.films(seed)):
            clip = episode.clip if trial.films(seed) else None
            episodes[number, seed] = replace(episode, condition=trial.condition, clip=clip)

    missing = [key for key in wanted if key not in episodes]
    factories = [trial.make_env for trial in trials]
    engines = [factories.index(factory) for factory in factories]
    jobs = [functools.partial(_play_here, trials[n], n, engines[n], seed) for n, seed in missing]
    try:
        for index, episode in workers.run("Episodes", jobs, [engines[n] for n, _ in missing]):
            episodes[missing[index]] = episode
            kept.add(trials[missing[index][0]].identity, episode)
        workers.tell_all(_clear_station)
    finally:
        _clear_station()
    return [episodes[key] for key in wanted]


class _Station(contextlib.ExitStack):
    """A process's engine and agent, which are kept for as long as its next episode has the same."""

    _engine_number: int | None = None
    _trial_number: int | None = None

    def set_up(
        self, trial: Trial, trial_number: int, engine_number: int
    ) -> tuple[gym.Env[Any, Any], Agent]:
        if engine_number != self._engine_number:
            self.close()
            self._env = self.enter_context(contextlib.closing(trial.make_env()))
            self._engine_number = engine_number
        if trial_number != self._trial_number:
            self._agent = trial.make_agent(self._env)
            self._trial_number = trial_number
        return self._env, self._agent

    def close(self) -> None:
        vars(self).pop("_agent", None)
        self._engine_number = self._trial_number = None
        super().close()


_STATION = _Station()


def _clear_station() -> None:
    _STATION.close()


def _play_here(trial: Trial, trial_number: int, engine_number: int, seed: int) -> Episode:
    env, agent = _STATION.set_up(trial, trial_number, engine_number)
    crashes: list[str] = []
    outcome: dict[str, Any] = {}
    while not outcome and len(crashes) < ATTEMPTS_PER_EPISODE:
        try:
            outcome = _play(trial, env, agent, seed)
        except EngineCrashed as crash:
            crashes.append(str(crash))
    return Episode(trial.condition, trial.task, seed, crashes=tuple(crashes), **outcome)


def _play(trial: Trial, env: gym.Env[Any, Any], agent: Agent, seed: int) -> dict[str, Any]:
    recorder = None
    if trial.films(seed):
        recorder = trial.make_recorder(agent) if trial.make_recorder else ClipRecorder()
    obs, info = env.reset(seed=seed, options=dict(trial.reset_options) or None)
    agent.reset(seed=seed)
    steps, total_reward, seconds = 0, 0.0, 0.0
    events: list[Event] = []
    terminated = truncated = False
    action: Any = None
    while not (terminated or truncated):
        started, seen = time.perf_counter(), obs
        if steps and isinstance(agent, Policy) and isinstance(env.unwrapped, CrossViewEnv):
            action = agent.act(seen, prev_action=env.unwrapped.mapping.carried_out(action))
        else:
            action = agent.act(seen)
        obs, reward, terminated, truncated, info = env.step(action)
        seconds += time.perf_counter() - started
        steps += 1
        total_reward += float(reward)
        if trial.take_notes:
            events += info.get("events", ())
        if recorder:
            recorder.add(seen, getattr(agent, "last_inference", None))
    if recorder:
        recorder.add(obs, None)
    if not info.keys() & {"success", "is_success"}:
        raise ValueError(f"{trial.task} has no judge: its info lacks 'success' and 'is_success'.")
    success = bool(info.get("success", info.get("is_success")))
    return {
        "success": success,
        "failure": None
        if success
        else info.get("failure") or ("timeout" if truncated else "ended"),
        "steps": steps,
        "reward": total_reward,
        "seconds": seconds,
        "score": float(info["score"]) if "score" in info else None,
        "notes": trial.take_notes(agent, events) if trial.take_notes else {},
        "clip": recorder.encode() if recorder else None,
    }
