"""Runs MineRL 1.0 or 0.4.4 in its own Python, and reports what it says as plain data."""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

_LOCATION_KEYS = ("xpos", "ypos", "zpos", "pitch", "yaw")
_TREECHOP = "MineRLTreechop-v0"
_ONLY_IN_RELEASE_1 = "MineRLObtainDiamondShovel-v0"
_TREES = ("acacia", "birch", "dark_oak", "jungle", "oak", "spruce")
_NO_FRAME = "Minecraft sent an empty frame"


class BadSetting(Exception):
    """The caller asked for something that this MineRL lacks."""


class Unavailable(Exception):
    """The game cannot start on this machine."""


class Driver:
    def __init__(self, task_id: str, engine: Any = None) -> None:
        self._borrowed = engine is not None
        self._env = engine if self._borrowed else _make(task_id)
        if not hasattr(getattr(self._env, "unwrapped", None), "task"):
            raise BadSetting(f"engine is a MineRL environment, not {type(self._env).__name__}.")
        self._core = self._env.unwrapped
        if "camera" not in self._core.action_space.spaces:
            raise BadSetting(f"{self._core.task.name} has no keyboard and mouse actions.")
        task, is_release_1 = self._core.task, _ONLY_IN_RELEASE_1 in _known_ids()
        if is_release_1 and "compass" in self._core.observation_space.spaces:
            raise BadSetting(
                f"{task.name} cannot run in MineRL 1.0, whose game never sends the compass that "
                "the task observes. It needs MineRL 0.4.4."
            )
        # 1.0's game computes no rewards, so Treechop's come from the inventory.
        self._counts_logs = is_release_1 and task.name == _TREECHOP
        if self._counts_logs:
            _observe_logs(task)

    def describe(self) -> dict[str, Any]:
        task = self._core.task
        return {
            "id": task.name,
            "action_keys": list(self._core.action_space.spaces),
            "tick_limit": task.max_episode_steps,
            "reward_threshold": task.reward_threshold,
            "starting_items": [stack["type"] for stack in _starting_stacks(task)],
        }

    def reset(self, seed: int) -> dict[str, Any]:
        layer = self._env
        while layer is not self._core:
            # Some releases' time-out wrappers never clear this, which cuts later episodes short.
            if "num_steps" in vars(layer):
                layer.num_steps = 0
            layer = layer.env
        self._logs = 0
        self._core.seed(seed)  # It holds for one reset only.
        with self._guarded():
            return self._report(self._env.reset(), 0.0, False, {})

    def step(self, action: dict[str, Any]) -> dict[str, Any]:
        whole = {**self._core.action_space.no_op(), **action}
        whole["camera"] = np.array(whole["camera"])
        with self._guarded():
            return self._report(*self._env.step(whole))

    def close(self) -> None:
        self._env.close()
        # MineRL would try its dead game again at the next reset, and never close another.
        self._core.instances, self._core._already_closed = [], False

    def _report(self, obs: Any, reward: float, done: bool, info: Any) -> dict[str, Any]:
        if "error" in info:  # The observation is then random noise.
            raise ConnectionError("Minecraft closed its connection or stopped answering")
        pov = obs["pov"]
        # An empty frame either fails to reshape or is made up in black. Java's are flipped views.
        if pov.strides[0] > 0 and not pov.any():
            raise ConnectionError(_NO_FRAME)
        if self._counts_logs:
            logs = max(self._logs, int(sum(obs["inventory"].values())))
            reward, self._logs = reward + logs - self._logs, logs
            done = done or logs >= self._core.task.reward_threshold
        location = obs.get("location_stats") or info.get("location_stats")
        return {
            "pov": pov,
            "reward": float(reward),
            "done": bool(done),
            "ended_by_game": bool(self._core.done),  # Not by one of the task's wrappers.
            "timed_out": bool(info.get("TimeLimit.truncated")),
            "location": location and {key: float(location[key]) for key in _LOCATION_KEYS},
        }

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self._borrowed:  # No worker ends with the failure to take the game along.
                self.close()
            if isinstance(error, ValueError) and "reshape array of size 1 " in str(error):
                raise ConnectionError(_NO_FRAME) from error
            raise


def _make(task_id: str) -> Any:
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise Unavailable("MineRL needs an X display. Put xvfb-run -a before your command.")
    import gym  # type: ignore[import-not-found]
    import minerl  # type: ignore[import-not-found]  # noqa: F401

    if task_id not in (known := _known_ids()):
        raise BadSetting(f"This MineRL has no task {task_id!r}; it has {', '.join(known)}.")
    return gym.make(task_id)


def _known_ids() -> list[str]:
    registry = importlib.import_module("gym").envs.registry
    return sorted(spec.id for spec in registry.all() if "MineRL" in spec.id)


def _observe_logs(task: Any) -> None:
    """Have each later mission ask for the inventory. A reset makes the task's handlers anew."""
    handlers = sys.modules[type(task).create_rewardables.__module__].handlers
    logs = [f"{tree}_log" for tree in _TREES]
    task.create_observables = lambda: [
        *type(task).create_observables(task),
        handlers.FlatInventoryObservation(logs),
    ]


def _starting_stacks(task: Any) -> Any:
    return task.inventory if task.name.startswith("MineRLBasalt") else ()
