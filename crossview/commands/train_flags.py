"""Flags of ``crossview train`` that choose games: to learn in, and to be scored in."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmarks.core.evaluator import Trial, evaluate
from benchmarks.core.scores import score
from benchmarks.core.settings import parse_options, require_at_least
from benchmarks.experiments.tuning import Rows
from crossview.playing import Game, recorded_level
from envwrappers.base import DEFAULT_RESOLUTION, checked_resolution
from envwrappers.demos import Demo
from envwrappers.doom.configs import stock_scenarios
from envwrappers.practice import Redrawing
from envwrappers.registry import EnvFactory, find_engine
from envwrappers.rollout import SEEDS_TRIED
from envwrappers.tasks import TASK_OPTIONS, Viewpoint, seed_range
from policies import Policy

# Not the benchmarks' default seeds, so that picking the best round does not flatter their scores.
_FIRST_SEED = 9_000_000


@dataclass(frozen=True)
class RecordedGame:
    """The game to learn in. By default, the one that the demonstrations were recorded in."""

    env: str | None = None
    """The engine. By default, the one that the recordings name."""
    task: str | None = None
    """The task. By default, the one that the recordings name."""
    resolution: tuple[int, int] | None = None
    """Width and height of the frames. By default, those of the recordings."""
    env_options: tuple[str, ...] = ()
    """More options for the engine, each NAME=VALUE. The recordings give only a stock level."""

    def of(self, demos: Sequence[Demo]) -> Game:
        """Fill in what the flags leave out. Options may name programs, so few are taken."""
        engines, sizes = ([x.metadata.get(key) for x in demos] for key in ("engine", "resolution"))
        if (env := self.env or _agreed(engines, "engine", "--env")) is None:
            raise ValueError("The recordings do not name their game. Give --env and --task.")
        size = self.resolution or _agreed(sizes, "resolution", "--resolution") or DEFAULT_RESOLUTION
        task, level = (self.task, {}) if self.task else self._task_and_level(demos)
        options = (*self.env_options, *(f"{name}={value}" for name, value in level.items()))
        return Game(str(env), task, checked_resolution(size), env_options=options)

    def _task_and_level(self, demos: Sequence[Demo]) -> tuple[str | None, dict[str, Any]]:
        given, played = parse_options(self.env_options), [*map(recorded_level, demos)]
        if given.keys() & set(TASK_OPTIONS):
            # A task in a level, such as any, holds in whichever level is named.
            tasks = [task for task, level in played if level and "task" not in given]
            return _agreed(tasks, "task", "--task"), {}
        task = _agreed([task for task, _ in played], "task", "--task")
        level = {
            name: _agreed([x.get(name) for _, x in played], name, f"--env-options {name}=")
            for name in sorted({name for _, x in played for name in x} - given.keys())
        }
        # A config may name a program to run, so no folder of recordings chooses a file.
        if level.get("scenario") not in (None, *stock_scenarios()):
            flags = shlex.join(f"{name}={value}" for name, value in level.items())
            raise ValueError(f"The recordings are of a level's file. Give --env-options {flags}")
        return task, level


def _agreed(values: Sequence[Any], what: str, flag: str) -> Any:
    named = {str(value): value for value in values if value is not None}
    if len(named) > 1:
        choices = ", ".join(sorted(named))
        raise ValueError(f"The recordings differ in their {what} ({choices}). Choose with {flag}.")
    return next(iter(named.values()), None)


@dataclass(frozen=True)
class TuningGame:
    """Where to fine-tune, and then to be scored."""

    scenario: str | None = None
    """A Doom level: a stock name such as freedoom1, a config, a WAD or a PK3."""
    map: tuple[str, ...] = ()
    """Its maps; by default its first."""
    task: tuple[str, ...] = ()
    """The engine's tasks, or FILE.py:CLASS. In a level: approach, hunt, use or, by default, any."""
    target: str | None = None
    """In a level, only things of this Doom class."""
    viewpoint: tuple[Viewpoint, ...] = ()
    """Where goals are drawn from. By default side, though a level's teacher teaches them all."""
    step_limit: int | None = None
    """End each episode there after this many steps, in place of the task's own limit."""
    env: str = "doom"
    """The engine, as crossview doctor lists it."""
    env_options: tuple[str, ...] = ()
    """More options for the engine, each NAME=VALUE."""

    def rows(self) -> Rows:
        """Return the games of each task and viewpoint. All are tried, so that a mistake shows."""
        flags = {x: getattr(self, x) for x in ("scenario", "target", "step_limit")}
        env, options = self.env, parse_options(self.env_options)
        usual = ["any"] if self.scenario else find_engine(env).load().interaction_tasks or [None]
        rows = {}
        viewpoints: list[Viewpoint | None] = [*dict.fromkeys(self.viewpoint)] or [None]
        for task, viewpoint in itertools.product(dict.fromkeys(self.task or usual), viewpoints):
            name = " in ".join(filter(None, [task, self.scenario and Path(self.scenario).name]))
            name = (name or env) + f", {viewpoint}" * (len(viewpoints) > 1)
            plain, own = EnvFactory.of(env, task).with_options(options), {"viewpoint": viewpoint}
            rows[name] = [
                plain.with_options(
                    {k: x for k, x in (flags | own | {"map": map}).items() if x is not None}
                )
                for map in dict.fromkeys(self.map or [None])
            ]
        for game in itertools.chain(*rows.values()):
            with Redrawing(game(), SEEDS_TRIED) as made:
                # Only a scene shows whether a level has a fitting target.
                if "scenario" in game.options:
                    made.reset(seed=0)
        return rows


@dataclass(frozen=True)
class RoundEvaluation:
    """Has the policy play after each round of its training."""

    eval_tasks: tuple[str, ...] = ()
    """Play these tasks after each round, and log the success rates."""
    eval_episodes: int = 8
    """Episodes of each task, on the same evaluation seeds each time."""
    eval_env: str = "doom"
    """The engine of those tasks, as crossview doctor lists it."""
    eval_step_limit: int | None = None
    """End each episode after this many steps, in place of the task's own limit."""

    def check(self) -> None:
        """Fail now on a mistake that would otherwise cost the first round."""
        require_at_least(self, eval_episodes=1, eval_step_limit=1)
        for task in self.eval_tasks:
            self._game(task).make().close()

    def play(self, policy: Policy) -> dict[str, float]:
        """Return each task's success rate and their mean, or its return where nothing judges."""
        seeds = seed_range(_FIRST_SEED, self.eval_episodes)
        rates, returns = {}, {}
        for task in self.eval_tasks:
            trial = Trial("learner", task, self._game(task).make, lambda _: policy, seeds)
            result = score(evaluate([trial]))
            if result.rate is not None:
                rates[f"success_{task}"] = result.rate
            elif result.mean_return is not None:
                returns[f"return_{task}"] = result.mean_return
        return ({"success": fmean(rates.values())} if rates else {}) | rates | returns

    def _game(self, task: str) -> Game:
        return Game(self.eval_env, task, step_limit=self.eval_step_limit)
