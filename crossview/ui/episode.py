"""One episode as the page shows it, played by an agent or by a person."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from crossview.ui import pictures
from crossview.ui.agent import PageAgent, objects_in
from crossview.ui.reel import Reel
from crossview.ui.spool import Spool
from envwrappers import BUTTONS, CrossViewEnv, Goal, noop_action
from envwrappers.actions import Action
from policies import Policy, SBCPolicy

_SERIALS = itertools.count(1)


class Episode:
    """Holds the latest frame, and keeps a record of all the others on the disk.

    Attributes:
        trail: for each frame, its ``place``, ``events`` and whatever the agent adds.
        outcome: ``"success"`` or why it ended, once it has.
    """

    def __init__(self, env: gym.Env[Any, Any], seed: int, goal: Goal | None = None) -> None:
        assert isinstance(env.unwrapped, CrossViewEnv)
        self.env, self.adapter, self.seed = env, env.unwrapped, seed
        self.serial = next(_SERIALS)
        self.actions: Spool[Action] = Spool()
        self.trail: Spool[dict[str, Any]] = Spool()
        self.outcome: str | None = None
        self._shown_action = noop_action()
        self.obs, self.info = env.reset(seed=seed, options={"goal": goal} if goal else None)
        self._take_in()

    def step(self, action: Action) -> None:
        self.obs, _, terminated, truncated, self.info = self.env.step(action)
        self.actions.append(action)
        self._shown_action = action
        if terminated or truncated:
            self.outcome = "success" if self.info["success"] else self.info["failure"] or "ended"
        self._take_in()

    def describe(self) -> dict[str, Any]:
        return {
            "serial": self.serial,
            "step": len(self.actions),
            "step_limit": self.adapter.step_limit,
            "outcome": self.outcome,
            "interaction": self.adapter.goal.interaction.name.lower(),
            "keys": [name for name in BUTTONS if self._shown_action.get(name)],
            "turn": np.asarray(self._shown_action.get("camera", (0, 0)), float).tolist(),
        }

    def place_of(self, position: Mapping[str, Any] | None) -> list[float] | None:
        """Return [right, up, yaw] on a map whose top is where the player faces at yaw 0."""
        axes = self.adapter.ground_axes
        if not isinstance(position, Mapping) or any(x[-1] not in position for x in axes):
            return None
        up, right = (float(position[x[-1]]) * (-1 if x[0] == "-" else 1) for x in axes)
        return [right, up, float(position.get("yaw", 0))]

    def _take_in(self) -> None:
        self.jpeg = pictures.to_jpeg(self.obs["pov"])
        events = [self.place_of(event) for event in self.info.get("events") or ()]
        entry = {"place": self.place_of(self.info.get("pose")), "events": [*filter(None, events)]}
        self.trail.append(entry | self._think())

    def _think(self) -> dict[str, Any]:
        return {}


class AgentEpisode(Episode):
    """The agent chooses its action as soon as a frame arrives, so that what it predicts and
    presses is shown on the frame that it saw.

    Args:
        policy: ``None`` is the task's teacher.
        followed: the number of the goal's object in the engine's object maps.

    Attributes:
        judged: the number of the object that the task's judge looks for.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        seed: int,
        policy: Policy | None,
        goal: Goal | None = None,
        followed: int | None = 1,
    ) -> None:
        self.policy, self.followed, self.judged = policy, followed, 1
        self.reel = Reel()
        self.agent = PageAgent(policy, env)
        super().__init__(env, seed, goal)
        self._move_judge()

    def advance(self) -> None:
        self.step(self._planned)

    def set_goal(self, goal: Goal, followed: int | None) -> None:
        """Change the goal from the next frame on."""
        self.adapter.set_goal(goal)
        self.followed = followed
        self._move_judge()

    def describe(self) -> dict[str, Any]:
        return super().describe() | self._thoughts | {"judged": self.followed == self.judged}

    def _move_judge(self) -> None:
        if self.followed not in (None, self.judged) and self.adapter.retarget(self.followed):
            self.judged = self.followed

    def _think(self) -> dict[str, Any]:
        self.objects = objects_in(self.adapter, self.info)
        self._thoughts: dict[str, Any] = {}
        if not self.actions:
            self.agent.reset(seed=self.seed)
        if self.outcome is None:
            self._planned = self.agent.act(self.obs, self.objects, self.followed)
            self._shown_action = self._planned
            self._thoughts = _thoughts_of(self.policy)
        else:
            self._shown_action = noop_action()
        sees_it = self._thoughts.get("visibility", 0) > 0.5
        point = self._thoughts["point"] if sees_it else None
        self.reel.add(self.jpeg, self.objects, self.adapter.goal, point)
        return {name: self._thoughts[name] for name in _TRACED if name in self._thoughts}


_TRACED = ("visibility", "distance", "threshold", "trigger")


def _thoughts_of(policy: Policy | None) -> dict[str, Any]:
    if isinstance(policy, SBCPolicy):
        step = policy.trace[-1]
        return {
            "demo": step.demo,
            "demo_frame": step.frame,
            "distance": step.distance,
            "threshold": step.threshold,
            "trigger": step.trigger,
        }
    if (inference := getattr(policy, "last_inference", None)) is None:
        return {}
    return {
        "visibility": float(inference.visibility),
        "point": inference.point.tolist(),
        "box": inference.bbox.tolist(),
    }
