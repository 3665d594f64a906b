"""Gets each task its folder of demonstrations: the user's, or the scripted teacher's."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from benchmarks.comparison.arenas import Arena
from benchmarks.comparison.logs import printing_to
from benchmarks.comparison.settings import Settings
from envwrappers.base import Agent
from envwrappers.demos import Demo, Problem, find_demos, record_episodes
from envwrappers.progress import track
from envwrappers.workers import Workers

_SEEDS_PER_JOB = 20  # Enough to repay starting an engine, few enough to share out evenly.


@dataclass(frozen=True)
class Lessons:
    """A task's folder, and the first of its demonstrations, as many as any agent gets."""

    folder: Path
    demos: Sequence[Demo]

    @functools.cached_property
    def fingerprints(self) -> list[str]:
        return [demo.fingerprint for demo in self.demos]


def gather(settings: Settings, out: Path, workers: Workers) -> dict[str, Lessons]:
    """Return the lessons of each task. Doom's are recorded on seeds 0, 1, 2, ... where missing."""
    if not settings.learners:
        return {}
    count = max(settings.counts)
    if settings.demos:
        lessons = {task: _first(_users_folder(settings, task), count) for task in settings.tasks}
        for each in track(list(lessons.values()), "Checking folders"):
            _require_fair(each, {*settings.seeds, *settings.worlds})
        return lessons
    if settings.seeds[0] < count:
        raise ValueError(
            f"Seeds 0 to {count - 1} are demonstrated, so they cannot be evaluated on too. "
            "Choose another --seed, such as 1000000."
        )
    root = out / "demos" / "x".join(map(str, settings.frame_size))
    jobs = [
        functools.partial(
            _record, Arena(settings, task), range(count)[first : first + _SEEDS_PER_JOB], root
        )
        for task in reversed(settings.tasks)  # find_cave is the longest, and should not be last.
        for first in range(0, count, _SEEDS_PER_JOB)
    ]
    list(workers.run("Batches of demonstrations", operator.call, jobs, writes=out))
    return {task: _scripted(root / task, count) for task in settings.tasks}


def _record(arena: Arena, seeds: range, root: Path) -> None:
    with printing_to(root / f"{arena.task}.log"):
        details = {"agent": "teacher"}  # As crossview record names it, so each reuses the other's.
        record_episodes(arena.make_plain, _make_teacher, seeds, root / arena.task, details=details)


def _make_teacher(env: gym.Env[Any, Any]) -> Agent:
    return env.get_wrapper_attr("make_teacher")()


def _users_folder(settings: Settings, task: str) -> Path:
    assert settings.demos is not None
    root = Path(settings.demos).expanduser().absolute()
    if (root / task).is_dir():
        return root / task
    holds_other_tasks = any((root / other).is_dir() for other in settings.protocol.tasks)
    if root.is_dir() and (len(settings.tasks) > 1 or holds_other_tasks):
        raise ValueError(
            f"{root} has no folder called {task}. Give each task a folder of that name, or choose "
            "one --task and name the folder that holds its demonstrations."
        )
    return root


def _require_fair(lessons: Lessons, played_seeds: set[int]) -> None:
    """Refuse what would falsify a score: a scene that is evaluated, or a count that is too high."""
    for demo in lessons.demos:
        if isinstance(seed := demo.metadata.get("seed"), int) and seed in played_seeds:
            raise ValueError(
                f"{demo.video} shows seed {seed}, which the agents are evaluated on. "
                "Move it out, or choose another --seed."
            )
        problems: list[Problem] = []
        if next(demo.steps(problems.append), None) is None:
            raise ValueError(f"{problems[-1]} Move it out, so that it does not count as one.")


def _scripted(folder: Path, count: int) -> Lessons:
    lessons = _first(folder, count)
    for seed, demo in enumerate(lessons.demos):
        if demo.metadata.get("seed") != seed:
            raise ValueError(
                f"{folder} should hold one recording for each seed, but {demo.name} stands where "
                f"seed {seed}'s belongs. Move the others out, or give your own with --demos."
            )
    return lessons


def _first(folder: Path, count: int) -> Lessons:
    demos = find_demos(folder)
    if len(demos) < count:
        raise ValueError(
            f"{folder} has {len(demos)} of the {count} demonstrations that are needed. "
            f"Add some, or give --demo-counts {len(demos)}."
        )
    return Lessons(folder, demos[:count])
