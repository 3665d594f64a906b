"""A table's columns: a policy with its goal, with a goal that was tampered with, and blind play."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import gymnasium as gym

import policies
from benchmarks.core.evaluator import TAGS_KEY, SceneSkipped, Trial
from benchmarks.core.mask_only import Body, MaskOnlyScript
from benchmarks.core.players import Player
from benchmarks.core.task_prompts import TaskPrompts, TaskPromptSettings
from envwrappers import CrossViewEnv, Goal, Interaction
from envwrappers.actions import Action
from envwrappers.base import Agent, Info, Observation, goal_observation
from envwrappers.goals import as_interaction
from envwrappers.own_task import TaskRules
from envwrappers.runtime.identity import identity_of

Control = Literal[
    "decoy", "mask-only", "random", "no-goal", "wrong-interaction", "other-interaction"
]
CONTROLS: tuple[Control, ...] = get_args(Control)

_MEANINGS: Mapping[Control | None, str] = {
    None: "{player}, with the task's own goal.",
    "decoy": "{player}, with a look-alike masked. One that follows the mask scores 0.",
    "mask-only": "A script that gets the mask and the interaction, and sees no frame.",
    "random": "Random buttons and camera moves.",
    "no-goal": "{player}, with a black goal view and no interaction.",
    "wrong-interaction": "{player}, shown another interaction while the task's own is judged, in "
    "scenes that allow another. One that heeds the interaction scores low.",
    "other-interaction": "{player}, asked for that other interaction and judged by it. One that "
    "heeds the interaction scores high.",
}
_PROMPTED_MEANINGS: Mapping[Control | None, str] = {
    None: "{player}, with a prompt in place of the goal.",
    "decoy": "{player}, shown the teacher going for a look-alike. One that follows it scores 0.",
}
_BLIND = ("mask-only", "random")
_OF_INTERACTION = ("wrong-interaction", "other-interaction")


@dataclass(frozen=True)
class Column:
    """Who plays, and under which control, if any."""

    player: Player
    control: Control | None = None
    prompts: TaskPromptSettings = field(default=TaskPromptSettings(), kw_only=True)

    @property
    def is_blind(self) -> bool:
        return self.control in _BLIND

    @property
    def heading(self) -> str:
        if self.control is None:
            return self.player.source
        return self.control if self.is_blind else self.control.replace("-", " ")

    @property
    def meaning(self) -> str:
        is_prompted = self.prompts.source_for(self.player.policy)
        meanings = {**_MEANINGS, **_PROMPTED_MEANINGS} if is_prompted else _MEANINGS
        return meanings[self.control].format(player=self.player.source)

    def suits(self, env: gym.Env[Any, Any], body: Body | None, has_engine_masks: bool) -> bool:
        """Whether this control would show anything of this player in this environment.

        If so, its agent is made once, since whatever is wrong should show before the run.
        """
        if suits := self._shows_anything(env, body, has_engine_masks):
            self.make_agent(body, env)
        return suits

    def _shows_anything(
        self, env: gym.Env[Any, Any], body: Body | None, has_engine_masks: bool
    ) -> bool:
        if self.control in (None, "random"):
            return True
        if self.control == "mask-only" and body is None:
            return False
        needed = "verb" if self.control in _OF_INTERACTION else "decoy"
        rules = env.unwrapped if isinstance(env.unwrapped, TaskRules) else None
        # Only a task that masks its own goal has a decoy. A user's may have the goal alone.
        has_goal = rules and rules.sets_goal and self.control in ("mask-only", "no-goal")
        if not (has_goal or needed in env.get_wrapper_attr("reset_options")):
            return False
        lacks_decoy = rules and not rules.teaches_decoy and self.control == "decoy"
        if self.player.is_teacher:  # It looks at no picture.
            return not lacks_decoy and self.control not in ("no-goal", "wrong-interaction")
        if source := self.prompts.source_for(self.player.policy):
            # It sees no goal, and only this video changes with what the scene asks for.
            follows = self.control in ("decoy", "other-interaction") and not lacks_decoy
            return self.is_blind or (follows and source == "same-scene")
        # The engine marks the task's own target, whatever the goal says.
        return not (has_engine_masks and self.control in ("decoy", "no-goal"))

    def trial(
        self,
        task: str,
        make_env: Callable[[], gym.Env[Any, Any]],
        seeds: Sequence[int],
        *,
        body: Body | None,
        rules: Any,
        reset_options: Mapping[str, Any] | None = None,
    ) -> Trial:
        """Return this column's cell in a row. The environment must be ``Controlled``.

        Args:
            body: for the mask-only script.
            rules: whatever else could change an episode's outcome, as JSON data.
        """
        options = dict(reset_options or {})
        player = None if self.is_blind else self.player.identity
        if not self.is_blind and self.prompts.source_for(policy := self.player.policy):
            rules = rules, self.prompts.identity(policy, task)
            make_env = _PromptingFactory(make_env, self.player, task, self.prompts)
        identity = identity_of(player, self.control, rules, options)
        if self.control and not self.is_blind:
            options["control"] = self.control
        make_agent = functools.partial(self.make_agent, body)
        films = self.control is None
        return Trial(
            self.heading, task, make_env, make_agent, seeds, options, films, identity=identity
        )

    def make_agent(self, body: Body | None, env: gym.Env[Any, Any]) -> Agent:
        if self.control == "mask-only" and body:
            return MaskOnlyScript(body)
        if self.control == "random":
            return policies.RandomPolicy()
        if (policy := self.player.policy) is None:
            return env.get_wrapper_attr("make_teacher")(decoy=self.control == "decoy")
        return policy


@dataclass(frozen=True)
class _PromptingFactory:
    """Equal ones share an engine."""

    make_env: Callable[[], gym.Env[Any, Any]]
    player: Player
    task: str
    settings: TaskPromptSettings

    def __call__(self) -> gym.Env[Any, Any]:
        policy = self.player.policy
        assert isinstance(policy, policies.PromptedPolicy)
        return TaskPrompts(self.make_env(), policy, self.task, self.settings)


def columns_of(players: Sequence[Player], controls: Sequence[Control]) -> list[Column]:
    """Return a column for each player, and then the first player's controls."""
    columns = [*map(Column, players), *(Column(players[0], control) for control in controls)]
    headings = [column.heading for column in columns]  # A player may be "random" itself.
    return [x for number, x in enumerate(columns) if headings.index(x.heading) == number]


class Controlled(gym.Wrapper[Observation, Action, Observation, Action]):
    """Takes ``reset(options={"control": ...})``, so that one engine serves every column.

    It tags each episode with the interaction that is judged, and with any other that is shown.
    """

    def __init__(self, env: gym.Env[Observation, Action], **tags: str) -> None:
        super().__init__(env)
        assert isinstance(env.unwrapped, CrossViewEnv)
        self._adapter, self._tags = env.unwrapped, tags

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        options = dict(options or {})
        if (control := options.pop("control", None)) == "decoy":
            options["decoy"] = True
        obs, info = self.env.reset(seed=seed, options=options)
        if control == "other-interaction":
            options["verb"] = _another_interaction(obs, info).name.lower()
            obs, info = self.env.reset(seed=info["seed"], options=options)
        tags = dict(self._tags)
        if judged := Interaction(obs["interaction"]):
            tags["interaction"] = judged.name.lower()
        if control == "no-goal":
            obs = self._showing(obs, None)
        elif control == "wrong-interaction":
            shown = _another_interaction(obs, info)
            obs = self._showing(obs, Goal(obs["goal_view"], obs["goal_mask"], shown))
            tags["shown"] = shown.name.lower()
        return obs, info | {TAGS_KEY: tags}

    def _showing(self, obs: Observation, goal: Goal | None) -> Observation:
        self._adapter.show_goal(goal)
        return obs | goal_observation(self._adapter.goal)


def _another_interaction(obs: Observation, info: Info) -> Interaction:
    others = sorted({*map(as_interaction, info.get("verbs", ()))} - {obs["interaction"]})
    if not others:
        raise SceneSkipped("The target allows no other interaction.")
    return others[info["seed"] % len(others)]
