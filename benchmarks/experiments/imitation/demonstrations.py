"""Gets each task its folder of demonstrations: the user's, or the scripted teacher's."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym

from benchmarks.experiments.imitation.envs import TaskEnvs
from benchmarks.experiments.imitation.jobs import printing_to
from benchmarks.experiments.imitation.settings import MAX_DEMO_SETS, Settings
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.base import Agent
from envwrappers.demos import Demo, Problem, record_episodes
from envwrappers.runtime.identity import code_digest, identity_of
from envwrappers.runtime.progress import track
from envwrappers.workers import Workers
from policies.selection import select_demos

_SEEDS_PER_JOB = 20  # Enough to repay starting an engine, few enough to share out evenly.
_MOST_SEEDS_PER_WIN = 10
_SEEDS_PER_SET = FIRST_EVALUATION_SEED // MAX_DEMO_SETS


@dataclass(frozen=True)
class DemoSet:
    """A task's folder, and the first of its demonstrations, as many as any agent gets."""

    folder: Path
    demos: Sequence[Demo]

    @functools.cached_property
    def fingerprints(self) -> list[str]:
        return [demo.fingerprint for demo in self.demos]


def gather(settings: Settings, out: Path, workers: Workers, number: int = 0) -> dict[str, DemoSet]:
    """Return each task's set of this number.

    The teacher's first set is its episodes on seeds 0, 1, 2, ..., less any that it loses.
    """
    if not settings.learners:
        return {}
    count = max(settings.counts)
    if settings.demos:
        demo_sets = {task: _first(_users_folder(settings, task), count) for task in settings.tasks}
        for each in track(list(demo_sets.values()), "Checking folders"):
            _require_fair(each, {*settings.seeds, *settings.worlds})
        return demo_sets
    root, first_seed = scripted_folder(settings, out), number * _SEEDS_PER_SET
    root = root / f"set-{number + 1}" if number else root
    won: dict[str, list[Demo]] = {task: [] for task in settings.tasks}
    played = dict.fromkeys(settings.tasks, first_seed)
    while lacking := {task: count - len(x) for task, x in won.items() if len(x) < count}:
        jobs = []
        for task in reversed(lacking):  # find_cave is the longest, and should not be last.
            seeds = range(played[task], played[task] + lacking[task])
            _require_unused(range(first_seed, seeds.stop), settings)
            if seeds[0] - first_seed >= _MOST_SEEDS_PER_WIN * count:
                raise ValueError(
                    f"The teacher wins too few episodes of {task}. Give your own --demos."
                )
            played[task] = seeds.stop
            batches = (seeds[n : n + _SEEDS_PER_JOB] for n in range(0, len(seeds), _SEEDS_PER_JOB))
            jobs += [_Batch(TaskEnvs(settings, task), batch, root) for batch in batches]
        for job, demos in workers.run("Batches of demonstrations", _record, jobs, writes=out):
            won[job.envs.task] += [demo for demo in demos if demo.success is not False]
    return {task: _scripted(root / task, demos) for task, demos in won.items()}


def scripted_folder(settings: Settings, out: Path) -> Path:
    """Return where the teacher's recordings go. Another game or teacher gets another folder."""
    width, height = settings.frame_size
    adapters = sorted({settings.env_factory(task).code_digest for task in settings.tasks})
    options = settings.mapping, settings.env_options
    level = settings.engine.load().level_digest(settings.engine_options)
    game = identity_of(code_digest("envwrappers"), adapters, options, level)
    return out / "demos" / f"{width}x{height}-{game}"


class _Batch(NamedTuple):
    envs: TaskEnvs
    seeds: range
    root: Path

    def __str__(self) -> str:
        return f"The batch from seed {self.seeds[0]} of {self.envs.task}"


def _require_unused(seeds: range, settings: Settings) -> None:
    if seeds[-1] >= settings.seeds[0]:
        raise ValueError(
            f"Seeds {seeds[0]} to {seeds[-1]} are demonstrated, so they cannot be evaluated on "
            "too. Choose another --seed, such as 1000000."
        )


def _record(batch: _Batch) -> list[Demo]:
    envs, seeds, root = batch
    with printing_to(root / f"{envs.task}.log"):
        details = {"agent": "teacher"}  # As crossview record names it, so each reuses the other's.
        folder = root / envs.task
        return record_episodes(envs.for_teacher, make_teacher, seeds, folder, details=details)


def make_teacher(env: gym.Env[Any, Any]) -> Agent:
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


def _require_fair(demo_set: DemoSet, played_seeds: set[int]) -> None:
    """Refuse what would falsify a score: a scene that is evaluated, or a count that is too high."""
    for demo in demo_set.demos:
        if isinstance(seed := demo.metadata.get("seed"), int) and seed in played_seeds:
            raise ValueError(
                f"{demo.video} shows seed {seed}, which the agents are evaluated on. "
                "Move it out, or choose another --seed."
            )
        problems: list[Problem] = []
        if next(demo.steps(problems.append), None) is None:
            raise ValueError(f"{problems[-1]} Move it out, so that it does not count as one.")


def _scripted(folder: Path, won: Sequence[Demo]) -> DemoSet:
    """Each method reads the folder for itself, so it must find these very ones first."""
    demo_set = _first(folder, len(won))
    wanted = sorted(won, key=lambda demo: demo.metadata["seed"])
    for demo, teachers in zip(demo_set.demos, wanted, strict=True):
        if demo.name != teachers.name:
            raise ValueError(
                f"{folder} should hold one recording for each seed, but {demo.name} stands where "
                f"seed {teachers.metadata['seed']}'s belongs. Move the others out, or give your "
                "own with --demos."
            )
    return demo_set


def _first(folder: Path, count: int) -> DemoSet:
    demos = select_demos(folder).demos
    if len(demos) < count:
        raise ValueError(
            f"{folder} has {len(demos)} of the {count} demonstrations that are needed, "
            "besides any that failed, were cut short or show an evaluation seed. "
            f"Add some, or give --demo-counts {len(demos)}."
        )
    return DemoSet(folder, demos[:count])
