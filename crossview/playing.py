"""The flags that the commands and the page share: which game is played, and by whom."""

from __future__ import annotations

import functools
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

import policies
from benchmarks.core.players import TEACHER, PolicyInEngine, names_teacher
from benchmarks.core.settings import parse_options
from benchmarks.core.task_prompts import TaskPrompts
from envwrappers import CrossViewEnv
from envwrappers.base import DEFAULT_RESOLUTION, Agent
from envwrappers.current_mask import CurrentMask
from envwrappers.demos import Demo
from envwrappers.demos.folders import scan
from envwrappers.registry import EnvFactory, find_engine
from envwrappers.runtime.addresses import without_tokens
from policies.checkpoints import CONFIG_FILE

_LEVEL_OPTIONS = ("scenario", "map", "target", "controls")


@dataclass(frozen=True)
class Game:
    env: str = "doom"
    """The engine, as crossview doctor lists it."""
    task: str | None = None
    """The task, such as harvest_log or a registered one; DMLab's level, or Unreal's zoo id."""
    resolution: tuple[int, int] = DEFAULT_RESOLUTION
    """Width and height of the frames."""
    step_limit: int | None = None
    """End each episode after this many steps, in place of the task's own limit."""
    env_options: tuple[str, ...] = ()
    """More options for the engine, each NAME=VALUE: viewpoint=first target_mask=true"""

    @functools.cached_property  # Kept for the workers, where nothing may have been registered.
    def _plain_factory(self) -> EnvFactory:
        return EnvFactory.of(self.env, self.task)

    @property
    def has_target_masks(self) -> bool:
        return self._plain_factory.takes("target_mask")

    def factory(self, target_mask: bool = False) -> EnvFactory:
        flagged: dict[str, Any] = {"resolution": self.resolution}
        if self.step_limit is not None:
            flagged["step_limit"] = self.step_limit
        options = parse_options(self.env_options) | ({"target_mask": True} if target_mask else {})
        return self._plain_factory.with_options(flagged).with_options(options)

    def make(self, target_mask: bool = False) -> gym.Env[Any, Any]:
        return self.factory(target_mask)()


@dataclass(frozen=True)
class Player:
    policy: str = TEACHER
    """teacher (the task's script), random, a shipped name, a checkpoint's path or a hub id."""
    policy_options: tuple[str, ...] = ()
    """Options for loading the policy, each NAME=VALUE: device=cuda precision=bfloat16"""

    def load(self) -> policies.Policy | None:
        """Return the policy, or ``None`` for the teacher, which comes with its environment."""
        options = parse_options(self.policy_options)
        if not names_teacher(self.policy):
            try:
                return policies.load(self.policy, **options)
            except policies.CheckpointError as error:
                if not _holds_only_demos(Path(self.policy).expanduser()):
                    raise
                raise ValueError(
                    f"{self.policy} holds demonstrations, not a policy. Make one from them with: "
                    f"{shlex.join(['crossview', 'index', self.policy])}"
                ) from error
        if options:
            raise ValueError("The teacher is a script, so it takes no --policy-options.")
        return None

    def details(self, policy: policies.Policy | None) -> dict[str, object]:
        """Return what a recording says of who played it, given what ``load`` returned."""
        details: dict[str, object] = {"agent": without_tokens(self.policy)}
        if policy is not None:
            details["agent_options"] = parse_options(self.policy_options)
            details["checkpoint_sha256"], details["config_sha256"] = policy.checkpoint_identity
        return details


def recorded_level(demo: Demo) -> tuple[str | None, dict[str, Any]]:
    """Return a recording's task, and the options that chose its level if it is one of Doom's."""
    task, doom = demo.metadata.get("task"), find_engine("doom")
    task = None if task is None else str(task)
    if demo.metadata.get("engine") not in (doom.id, doom.name):
        return task, {}
    stored = options if isinstance(options := demo.metadata.get("engine_options"), dict) else {}
    level = {name: stored[name] for name in _LEVEL_OPTIONS if stored.get(name)}
    if task and "scenario" not in level and task not in doom.tasks():
        return None, {"scenario": task, **level}  # A scenario's own game goes by its name.
    return task, level


def _holds_only_demos(folder: Path) -> bool:
    if not folder.is_dir() or (folder / CONFIG_FILE).exists():
        return False
    return bool(scan(folder.absolute(), on_problem=lambda problem: None))


def make_agent(policy: policies.Policy | None, env: gym.Env[Any, Any]) -> Agent:
    adapter = env.unwrapped
    assert isinstance(adapter, CrossViewEnv)
    if isinstance(policy, policies.Rocket1Policy) and not _is_wrapped(env, CurrentMask):
        raise ValueError("ROCKET-1 needs the target's mask in every frame. Add CurrentMask.")
    if isinstance(policy, policies.PromptedPolicy) and not (
        policy.is_loaded_with_prompt or _is_wrapped(env, TaskPrompts)
    ):
        prompt = "text=WORDS or video=FILE" if policy.reads_text else "video=FILE"
        raise ValueError(f"{policy.title} needs a prompt. Give --policy-options {prompt}.")
    if policy is not None:
        return PolicyInEngine(policy, adapter)
    try:
        return adapter.make_teacher()
    except ValueError as error:
        raise ValueError(f"{error} Choose another player with --policy.") from error


def _is_wrapped(env: gym.Env[Any, Any], wrapper: type) -> bool:
    return isinstance(env, wrapper) or (
        isinstance(env, gym.Wrapper) and _is_wrapped(env.env, wrapper)
    )
