"""The flags that ``record`` and ``run`` share: which game is played, and by whom."""

from __future__ import annotations

import contextlib
import inspect
import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

import policies
from benchmarks.core.players import TEACHER, PolicyInEngine, names_teacher
from envwrappers import CrossViewEnv
from envwrappers.base import DEFAULT_RESOLUTION, Agent
from envwrappers.current_mask import CurrentMask
from envwrappers.demos.folders import scan
from envwrappers.demos.recorder import TASK_OPTIONS
from envwrappers.registry import find_engine
from policies.checkpoints import CONFIG_FILE


@dataclass(frozen=True)
class Game:
    env: str = "doom"
    """The engine, as crossview doctor lists it."""
    task: str | None = None
    """The task, such as harvest_log; in DMLab the level, and in Unreal the zoo id."""
    resolution: tuple[int, int] = DEFAULT_RESOLUTION
    """Width and height of the frames."""
    step_limit: int | None = None
    """End each episode after this many steps, in place of the task's own limit."""
    env_options: tuple[str, ...] = ()
    """More options for the engine, each NAME=VALUE: viewpoint=first target_mask=true"""

    @property
    def has_target_masks(self) -> bool:
        return "target_mask" in _option_names(find_engine(self.env).load())

    def make(self, target_mask: bool = False) -> gym.Env[Any, Any]:
        entry, options = find_engine(self.env), parse_options(self.env_options)
        if target_mask:
            options["target_mask"] = True
        known = _option_names(entry.load())
        flagged: dict[str, Any] = {"resolution": self.resolution}
        if self.step_limit is not None:
            flagged["step_limit"] = self.step_limit
        if self.task is not None:
            if not (names := [name for name in TASK_OPTIONS if name in known]):
                raise ValueError(f"{entry.name} has no tasks, so leave out --task.")
            flagged[names[0]] = self.task
        if twice := sorted(options.keys() & flagged.keys()):
            raise ValueError(f"{twice[0]} is set by a flag, so leave it out of --env-options.")
        if unknown := sorted(options.keys() - known):
            choices = ", ".join(sorted(known))
            raise ValueError(f"{entry.name} has no option {unknown[0]!r}; choose from {choices}.")
        try:
            return gym.make(entry.id, **flagged, **options)
        except TypeError as error:
            raise ValueError(f"{entry.name} cannot use these options: {error}") from error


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
        details: dict[str, object] = {"agent": self.policy}
        if policy is not None:
            details["agent_options"] = parse_options(self.policy_options)
            details["checkpoint_sha256"] = policy.checkpoint_sha256
        return details


def _holds_only_demos(folder: Path) -> bool:
    if not folder.is_dir() or (folder / CONFIG_FILE).exists():
        return False
    return bool(scan(folder.absolute(), on_problem=lambda problem: None))


def make_agent(policy: policies.Policy | None, env: gym.Env[Any, Any]) -> Agent:
    adapter = env.unwrapped
    assert isinstance(adapter, CrossViewEnv)
    if isinstance(policy, policies.Rocket1Policy) and not _renews_masks(env):
        raise ValueError("ROCKET-1 needs the target's mask in every frame. Add CurrentMask.")
    if policy is not None:
        return PolicyInEngine(policy, adapter)
    try:
        return adapter.make_teacher()
    except ValueError as error:
        raise ValueError(f"{error} Choose another player with --policy.") from error


def _renews_masks(env: gym.Env[Any, Any]) -> bool:
    return isinstance(env, CurrentMask) or (isinstance(env, gym.Wrapper) and _renews_masks(env.env))


def parse_options(pairs: tuple[str, ...]) -> dict[str, Any]:
    """Read each NAME=VALUE, with the value as JSON where it is that, and otherwise as text.

    >>> parse_options(("target-mask=False", "size=[4, 3]", "window=My game"))
    {'target_mask': False, 'size': [4, 3], 'window': 'My game'}
    """
    options: dict[str, Any] = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        name = name.replace("-", "_")
        if not (name and equals):
            raise ValueError(f"An option is NAME=VALUE, such as viewpoint=first, not {pair!r}.")
        if name in options:
            raise ValueError(f"The option {name} is given twice.")
        options[name] = text
        with contextlib.suppress(ValueError, RecursionError):
            # As text, Python's "False" would count as true.
            options[name] = json.loads(text.lower() if text.lower() in ("true", "false") else text)
    return options


def _option_names(adapter: type[CrossViewEnv]) -> set[str]:
    """Return the constructor's options, with those that it passes up to its base classes."""
    names: set[str] = set()
    for base in adapter.__mro__:
        parameters = inspect.signature(base).parameters.values()
        own = base is adapter
        names |= {
            each.name
            for each in parameters
            if each.kind is each.KEYWORD_ONLY or (own and each.kind is each.POSITIONAL_OR_KEYWORD)
        }
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            break
    return names
