"""Builds a task's environments, with the S-BC paper's resets and judges."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from benchmarks.experiments.imitation.settings import CAVE_TASK, FIND_CAVE_WORLDS, Settings
from benchmarks.judges import CREATIVE_PROMPTS, CaveClassifier, CaveJudge, MineCLIP, MineCLIPJudge
from envwrappers.registry import EnvFactory
from envwrappers.runtime.identity import identity_of
from policies.checkpoints import digest_of, locate


@dataclass(frozen=True)
class TaskEnvs:
    """One task in one engine. Calling it makes the environment that agents are evaluated in."""

    settings: Settings
    task: str

    def __call__(self) -> gym.Env[Any, Any]:
        settings, first_seed = self.settings, self.settings.seeds[0]
        env: gym.Env[Any, Any] = self.plain()
        if settings.env == "minerl" and self.task == CAVE_TASK:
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
        env = self.plain()
        return FastResets(env) if self.settings.env == "minedojo" else env

    @property
    def plain(self) -> EnvFactory:
        """Makes the engine's own environment, with the step limit that agents get."""
        settings = self.settings
        factory = settings.env_factory(self.task, resolution=settings.frame_size)
        if settings.env == "minerl" and self.task == CAVE_TASK:
            return replace(factory, task="FindCave").with_options({"disable_esc": True})
        return factory

    @property
    def for_teacher(self) -> EnvFactory:
        """The same with the task's own limit, as only the teacher's wins are demonstrations."""
        if self.task in self.settings.scenarios:  # Some are survived, and never won.
            return self.plain
        options = {k: v for k, v in self.plain.options.items() if k != "step_limit"}
        return replace(self.plain, options=options)

    def identity(self) -> str:
        """Return a name that changes with anything that could change an episode's outcome."""
        if not self.settings.is_minecraft:
            return self.plain.identity
        judge = digest_of(locate(self._judge_file)) if self._is_judged_by_a_network else None
        return identity_of(self.plain.identity, self.settings.seeds[0], self.settings.worlds, judge)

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


class FastResets(gym.Wrapper):
    """Lets MineDojo generate a world only when its game starts, and for ``first_seed``.

    So each agent begins in the same untouched world, and is then teleported about in it.
    """

    def __init__(self, env: gym.Env[Any, Any], first_seed: int | None = None) -> None:
        super().__init__(env)
        self._first_seed = first_seed

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        needs_world = seed == self._first_seed or self.get_wrapper_attr("engine_pid") is None
        return self.env.reset(seed=seed if needs_world else None, options=options)


class RoundOfWorlds(gym.Wrapper):
    """Plays ``first_seed`` in the first world, the next seed in the second, and so on round."""

    def __init__(self, env: gym.Env[Any, Any], worlds: Sequence[int], first_seed: int) -> None:
        super().__init__(env)
        self._worlds = worlds
        self._first_seed = first_seed

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            seed = self._worlds[(seed - self._first_seed) % len(self._worlds)]
        return self.env.reset(seed=seed, options=options)
