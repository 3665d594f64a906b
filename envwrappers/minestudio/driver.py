"""Runs MineStudio's simulator in its own Python, and reports what it says as plain data."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

_COUNTERS = ("kill_entity", "mine_block", "use_item", "craft_item", "pickup", "custom")
_LOCATION_KEYS = ("xpos", "ypos", "zpos", "pitch", "yaw")
# The simulator merges each step's info into the last, so these would outlive their step.
_LINGERING_KEYS = ("error", "voxels", "mobs")
_LOST = "Minecraft closed its connection or stopped answering"


class BadSetting(Exception):
    """The caller's engine is something else."""


class Driver:
    def __init__(self, game_folder: str, engine: Any = None) -> None:
        self._borrowed = engine is not None
        self._sim = engine if self._borrowed else _make(game_folder)
        if not hasattr(self._sim, "num_empty_frames"):
            raise BadSetting(f"engine is a MinecraftSim, not {type(self._sim).__name__}.")

    def reset(self, seed: int) -> dict[str, Any]:
        with self._simulator() as sim:
            sim.env.seed(seed)  # The constructor's seed holds for the first reset only.
            return _report(sim.reset()[1])

    def step(self, action: dict[str, Any]) -> dict[str, Any]:
        with self._simulator() as sim:
            whole = {**sim.noop_action(), **action}
            whole["camera"] = np.array(whole["camera"])
            _, reward, terminated, truncated, info = sim.step(whole)
            return _report(info, reward, terminated, truncated)

    def prepare(self, commands: list[str], idle_ticks: int, voxels: list[int]) -> dict[str, Any]:
        """Send chat commands, a tick each, and wait. The caller's callbacks see none of it."""
        with self._simulator() as sim:
            for action in [{"chat": text} for text in commands] + [{"voxels": voxels}] * idle_ticks:
                obs, _, done, info = sim.env.step({**sim.noop_action(), **action})
                if done:
                    raise ConnectionError(_LOST if "error" in info else "Minecraft ended its world")
            return _report({**info, **obs})

    def close(self) -> None:
        self._sim.close()
        # MineStudio would try its dead game again at the next reset, and never close another.
        self._sim.env.instances, self._sim.env._already_closed = [], False
        self._sim.already_reset = False

    @contextlib.contextmanager
    def _simulator(self) -> Iterator[Any]:
        sim = self._sim
        for key in _LINGERING_KEYS:
            getattr(sim, "info", {}).pop(key, None)
        own_action_type, sim.action_type = sim.action_type, "env"
        try:
            yield sim
        except BaseException as error:
            if self._borrowed:  # No worker ends with the failure to take the game along.
                self.close()
            # On losing the game it draws a random observation, which itself fails.
            if isinstance(error, TypeError) and getattr(sim.env, "done", False):
                raise ConnectionError(_LOST) from error
            if isinstance(error, ValueError) and "reshape array of size 1 " in str(error):
                raise ConnectionError("Minecraft sent an empty frame") from error
            raise
        finally:
            sim.action_type = own_action_type


def _make(game_folder: str) -> Any:
    os.environ["MINESTUDIO_DIR"] = game_folder  # It is read on import.
    from minestudio.simulator import MinecraftSim  # type: ignore[import-not-found]

    return MinecraftSim(action_type="env", callbacks=[])


def _report(
    info: Any, reward: float = 0.0, terminated: bool = False, truncated: bool = False
) -> dict[str, Any]:
    if "error" in info:  # The frame is then random noise.
        raise ConnectionError(_LOST)
    return {
        "pov": info["pov"],  # The observation's own image is shrunk.
        "reward": float(reward),
        "terminated": bool(terminated),
        "truncated": bool(truncated),
        "location": {key: float(info["location_stats"][key]) for key in _LOCATION_KEYS},
        "counters": {group: dict(info[group]) for group in _COUNTERS},
        "items": [stack["type"] for stack in info["inventory"].values() if stack["quantity"]],
        "health": info.get("health"),
        "voxels": info.get("voxels") or [],
    }
