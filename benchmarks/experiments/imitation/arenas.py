"""Builds a task's environment, with the paper's resets and judges."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from benchmarks.experiments.imitation.protocols import CAVE_TASK, FIND_CAVE_WORLDS
from benchmarks.experiments.imitation.resets import FastResets, RoundOfWorlds
from benchmarks.experiments.imitation.settings import Settings
from benchmarks.judges import CREATIVE_PROMPTS, CaveClassifier, CaveJudge, MineCLIP, MineCLIPJudge
from envwrappers.registry import find_engine
from envwrappers.runtime.identity import identity_of
from policies.checkpoints import digest_of, locate


@dataclass(frozen=True)
class Arena:
    """One task in one engine. Calling it makes the environment that agents are evaluated in."""

    settings: Settings
    task: str

    def __call__(self) -> gym.Env[Any, Any]:
        settings, first_seed = self.settings, self.settings.seeds[0]
        env = self.make_plain(settings.step_limit)
        if settings.env == "minerl":
            env = RoundOfWorlds(env, self._worlds, first_seed)
            return CaveJudge(env, CaveClassifier.load(self._judge_file, device=settings.device))
        if settings.env == "minedojo":
            env = FastResets(env, first_seed)
        if prompt := CREATIVE_PROMPTS.get(self.task):
            model = MineCLIP.load(self._judge_file, device=settings.device)
            return MineCLIPJudge(env, model, prompt)
        return env

    def check(self) -> None:
        """Raise if the engine is missing or the judge cannot be loaded. No game is started."""
        self().close()

    def make_for_training(self) -> gym.Env[Any, Any]:
        env = self.make_plain(self.settings.step_limit)
        return FastResets(env) if self.settings.env == "minedojo" else env

    def make_plain(self, step_limit: int | None = None) -> gym.Env[Any, Any]:
        settings = self.settings
        arguments: dict[str, Any] = {"task": self.task, "resolution": settings.frame_size}
        if settings.env == "minerl":
            arguments |= {"task": "FindCave", "disable_esc": True}
        if settings.python:
            arguments["python"] = settings.python
        if step_limit is not None:
            arguments["step_limit"] = step_limit
        return gym.make(find_engine(settings.env).id, **arguments)

    @property
    def game(self) -> tuple[Any, ...]:
        """All that an agent in training could notice."""
        return self.settings.env, self.task, self.settings.frame_size, self.settings.step_limit

    def identity(self) -> str:
        """Return a name that changes with anything that could change an episode's outcome."""
        if self.settings.env == "doom":
            return identity_of(self.game)
        judge = digest_of(locate(self._judge_file)) if self._is_judged_by_a_network else None
        return identity_of(self.game, self.settings.seeds[0], self.settings.worlds, judge)

    @property
    def _is_judged_by_a_network(self) -> bool:
        return self.task == CAVE_TASK or self.task in CREATIVE_PROMPTS

    @property
    def _judge_file(self) -> Path:
        file = self.settings.cave_classifier if self.task == CAVE_TASK else self.settings.mineclip
        assert file is not None
        return Path(file).expanduser()

    @property
    def _worlds(self) -> tuple[int, ...]:
        first = self.settings.seeds[0]
        return self.settings.worlds or tuple(range(first, first + FIND_CAVE_WORLDS))
