"""Plays any policy in any Gymnasium environment, and records how each episode ended."""

from __future__ import annotations

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from benchmarks.clips import ClipRecorder
from envwrappers import CrossViewEnv, EngineCrashed
from envwrappers.base import Agent
from envwrappers.workers import worker_pool
from policies import Policy

ATTEMPTS_PER_EPISODE = 3
_SEEDS_PER_JOB = 16  # Enough to repay starting an engine, few enough to share out evenly.


@dataclass(frozen=True)
class Trial:
    """One agent on one task: a cell of the results table.

    With more than one worker, both factories must be picklable.

    Attributes:
        condition: the name of the table's column.
        reset_options: passed to every ``reset``.
        clip: whether to film the first seed's episode.
    """

    condition: str
    task: str
    make_env: Callable[[], gym.Env[Any, Any]]
    make_agent: Callable[[gym.Env[Any, Any]], Agent]
    seeds: Sequence[int]
    reset_options: Mapping[str, Any] = field(default_factory=dict)
    clip: bool = False


@dataclass(frozen=True)
class Episode:
    """How an episode ended.

    Attributes:
        success: ``None`` when the engine crashed on every attempt, so nothing was judged.
        failure: the judge's reason, if it failed.
        seconds: spent in the agent and the environment's steps.
        crashes: the messages of the attempts that the engine lost.
        clip: an animated WebP.
    """

    condition: str
    task: str
    seed: int
    success: bool | None = None
    failure: str | None = None
    steps: int = 0
    reward: float = 0.0
    seconds: float = 0.0
    crashes: tuple[str, ...] = ()
    clip: bytes | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return all but the clip, as JSON data."""
        return {name: value for name, value in vars(self).items() if name != "clip"}


def evaluate(
    trials: Sequence[Trial], workers: int = 1, journal: Path | None = None
) -> list[Episode]:
    """Play every trial's seeds, showing progress. Results keep that order, whatever ``workers``.

    An episode is won when its last ``info`` has a true ``success`` or ``is_success``. Episodes
    are appended to ``journal`` as JSON lines as they come in, so an interrupted run keeps them.
    """
    jobs = [
        (trial, trial.seeds[start : start + _SEEDS_PER_JOB])
        for trial in trials
        for start in range(0, len(trial.seeds), _SEEDS_PER_JOB)
    ]
    total = sum(len(trial.seeds) for trial in trials)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    finished: dict[int, list[Episode]] = {}
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar = progress.add_task("Episodes", total=total)
        for index, episodes in _run_jobs(jobs, workers):
            finished[index] = episodes
            if journal:
                with journal.open("a") as lines:
                    lines.writelines(json.dumps(each.to_dict()) + "\n" for each in episodes)
            progress.advance(bar, len(episodes))
            if not progress.console.is_terminal:  # A log gets no live bar.
                progress.console.print(f"{progress.tasks[0].completed:.0f}/{total} episodes")
    return [episode for index in sorted(finished) for episode in finished[index]]


def _run_jobs(
    jobs: Sequence[tuple[Trial, Sequence[int]]], workers: int
) -> Iterator[tuple[int, list[Episode]]]:
    if workers == 1:
        yield from enumerate(_play_seeds(*job) for job in jobs)
        return
    with worker_pool(workers) as pool:
        futures = {pool.submit(_play_seeds, *job): index for index, job in enumerate(jobs)}
        for future in as_completed(futures):
            yield futures[future], future.result()


def _play_seeds(trial: Trial, seeds: Sequence[int]) -> list[Episode]:
    with contextlib.closing(trial.make_env()) as env:
        agent = trial.make_agent(env)
        return [_play_with_retries(trial, env, agent, seed) for seed in seeds]


def _play_with_retries(trial: Trial, env: gym.Env[Any, Any], agent: Agent, seed: int) -> Episode:
    crashes: list[str] = []
    outcome: dict[str, Any] = {}
    while not outcome and len(crashes) < ATTEMPTS_PER_EPISODE:
        try:
            outcome = _play(trial, env, agent, seed)
        except EngineCrashed as crash:
            crashes.append(str(crash))
    return Episode(trial.condition, trial.task, seed, crashes=tuple(crashes), **outcome)


def _play(trial: Trial, env: gym.Env[Any, Any], agent: Agent, seed: int) -> dict[str, Any]:
    recorder = ClipRecorder() if trial.clip and seed == trial.seeds[0] else None
    obs, info = env.reset(seed=seed, options=dict(trial.reset_options) or None)
    agent.reset(seed=seed)
    steps, total_reward, seconds = 0, 0.0, 0.0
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
        "clip": recorder.encode() if recorder else None,
    }
