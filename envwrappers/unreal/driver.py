"""Drives UnrealZoo or ATEC's ``gym_rescue`` in their own Python, 3.8 or later."""

from __future__ import annotations

import contextlib
import fcntl
import importlib
import inspect
import os
import queue
import random
import re
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

# ATEC's interactions, by index. UnrealZoo's humans have the first three.
_ANIMATIONS = ("stand", "jump", "crouch", "carry", "drop", "open_door")
_ZOO_TASKS = ("Navigation", "Rendezvous", "Rescue", "Track")
_TASKS_FOR_TWO = ("Rendezvous", "Track")
_WANDER_RADIUS_CM = 1000  # What ATEC gives its own passers-by.


class BadSetting(Exception):
    pass


class Unavailable(Exception):
    pass


class Driver:
    """Keeps the time of each step's moves, since the game does not wait."""

    def __init__(self, engine: Any = None, **settings: Any) -> None:
        if engine is None:
            os.environ["UnrealEnv"] = settings["games"]  # noqa: SIM112
            self._game: _Game = (_Zoo if settings["zoo_id"] else _Rescue)(settings)
        else:
            _check_callers_engine(engine, settings)
            is_rescue = hasattr(engine.unwrapped, "rescue_pose")
            self._game = (_Rescue if is_rescue else _Zoo)(settings, engine)
        self._client_lock = threading.Lock()  # UnrealCV's client serves one thread at a time.
        self._last_move: threading.Timer | None = None

    def reset(self, seed: int, case: dict[str, Any] | None) -> dict[str, Any]:
        with self._sole_control(), self._game.turn_to_launch():
            self._game.halt()
            # The engines draw from both global generators, and seed one of them or neither.
            random.seed(seed)
            np.random.seed(seed)
            return self._game.reset(case)

    def step(self, moves: list[Any], capture_s: float, head: Any, animation: str) -> dict[str, Any]:
        with self._sole_control():
            began_at = time.monotonic()
            due = [move for move in moves if move[0] <= capture_s]
            for at_s, *speeds in due:
                _sleep_until(began_at + at_s)
                self._game.move(speeds)
            _sleep_until(began_at + capture_s)
            for at_s, *later_speeds in moves[len(due) :]:
                delay_s = began_at + at_s - time.monotonic()
                self._last_move = threading.Timer(delay_s, self._move_if_idle, [later_speeds])
                self._last_move.daemon = True
                self._last_move.start()
            return self._game.step((tuple(speeds), head, _ANIMATIONS.index(animation)))

    def close(self) -> None:
        with self._sole_control():
            self._game.close()

    @contextlib.contextmanager
    def _sole_control(self) -> Iterator[None]:
        with self._client_lock:
            if self._last_move:
                self._last_move.cancel()
                self._last_move = None
            yield

    def _move_if_idle(self, speeds: list[float]) -> None:
        # A game that has failed is for the next step to report.
        with self._client_lock, contextlib.suppress(OSError, RuntimeError):
            if self._last_move is threading.current_thread():
                self._game.move(speeds)


class _Game:
    """What the two engines share. ``env`` may be wrapped, and ``core`` is what it wraps."""

    task: str
    step_limit: int | None = None

    def __init__(self, settings: dict[str, Any], engine: Any = None) -> None:
        self.settings = settings
        self.env = engine
        self.is_callers = engine is not None
        self._colours: dict[str, list[int]] = {}

    @property
    def core(self) -> Any:
        return self.env.unwrapped

    @property
    def player(self) -> str:
        return str(self.core.player_list[self.core.protagonist_id])

    def reset(self, case: dict[str, Any] | None) -> dict[str, Any]:
        raise NotImplementedError

    def step(self, action: tuple[Any, ...]) -> dict[str, Any]:
        raise NotImplementedError

    def move(self, speeds: list[float]) -> None:
        self._request(self.core.unrealcv.set_move_bp(self.player, speeds, return_cmd=True))

    @contextlib.contextmanager
    def turn_to_launch(self) -> Iterator[None]:
        """Wait for other launches. Two at once would pick one port, and both drive one game."""
        with contextlib.ExitStack() as stack:
            is_running = self.env is not None and self.core.launched
            if not is_running and Path(self.settings["games"]).is_dir():
                folder = os.open(self.settings["games"], os.O_RDONLY)
                stack.callback(os.close, folder)
                with contextlib.suppress(OSError):  # Some network file systems lock no folders.
                    fcntl.flock(folder, fcntl.LOCK_EX)
            yield

    def halt(self) -> None:
        """Stop the character, which a reset does not do."""
        if self.env is not None and self.core.launched:
            self.move([0.0, 0.0])

    def close(self) -> None:
        if self.env is not None and self.core.launched:
            self.env.close()

    def _build(self, make: Any, **arguments: Any) -> None:
        arguments["resolution"] = tuple(self.settings["resolution"])
        arguments["observation_type"] = "ColorMask" if self.settings["masks"] else "Color"
        try:
            self.env = make(**arguments)
        except AssertionError as error:
            if "env binary" not in str(error):
                raise
            # The launcher's message has no path, but the launcher that raised it does.
            *_, (frame, _) = traceback.walk_tb(error.__traceback__)
            path = getattr(frame.f_locals.get("self"), "path2binary", self.settings["games"])
            raise Unavailable(f"The binary that this map needs is not at {path}.") from error
        self.core.offscreen_rendering = self.settings["offscreen"]

    def _episode_began(self) -> None:
        self._colours.clear()  # The victim gets a new colour at each reset.
        client = self.core.unrealcv.client
        if self.is_callers and not isinstance(client.recv_data_q, _RepliesWithDeadline):
            client.recv_data_q = _RepliesWithDeadline(client, self.settings["reply_deadline_s"])

    def _actions(self, action: tuple[Any, ...]) -> list[Any]:
        """Return the list for every agent, in which ``None`` leaves one alone."""
        return [action if name == self.player else None for name in self.core.player_list]

    def _request(self, command: str) -> str:
        reply = self.core.unrealcv.client.request(command)
        if reply is None or str(reply).startswith("error"):
            raise RuntimeError(f"The game answered {command!r} with {reply!r}.")
        return str(reply)

    def _report(self, image: np.ndarray, target: str | None, **outcome: Any) -> dict[str, Any]:
        if self.settings["masks"] and target and target not in self._colours:
            channels = re.findall(r"\d+", self._request(f"vget /object/{target}/color"))
            self._colours[target] = [int(channel) for channel in channels[:3]]
        return {
            "task": self.task,
            "step_limit": self.step_limit,
            "image": image,
            "pose": self.core.obj_poses[self.core.protagonist_id],
            "target_colour": self._colours.get(target or ""),
            "carrying": False,
            **outcome,
        }


class _Zoo(_Game):
    def __init__(self, settings: dict[str, Any], engine: Any = None) -> None:
        super().__init__(settings, engine)
        self._first_rotation: list[float] | None = None
        if engine is None:
            self._make(settings["zoo_id"])
        ancestors = [ancestor.__name__ for ancestor in type(self.core).__mro__]
        self.task = next((name for name in ancestors if name in _ZOO_TASKS), "Agent")
        if settings["masks"] and self.task in ("Agent", "Rendezvous"):
            raise BadSetting(f"UnrealZoo's {self.task} task has no target to mask.")

    def reset(self, case: dict[str, Any] | None) -> dict[str, Any]:
        core = self.core
        needs_company = self.task in _TASKS_FOR_TWO and not self.is_callers
        if needs_company and not core.launched:  # The settings files list one human.
            core.launched = core.launch_ue_env()
            core.init_agents()
            core.init_objects()
            core.set_population(max(2, len(core.player_list)))
        if self._first_rotation:  # Or an episode would begin facing where the last one ended.
            angles = " ".join(map(str, self._first_rotation))
            self._request(f"vset /object/{self.player}/rotation {angles}")
        self.env.reset()
        self._episode_began()
        offered = core.agents[self.player].get("animation_action", [])
        if tuple(offered[:3]) != _ANIMATIONS[:3]:
            raise BadSetting(f"{self.player} is not a human who can stand, jump and crouch.")
        if needs_company:
            core.unrealcv.nav_random(core.player_list[1], _WANDER_RADIUS_CM, 1)
        # Some tasks take their first frame before they place their actors.
        images, core.obj_poses, _ = core.update_observation(
            core.player_list, core.cam_list, core.cam_flag, core.observation_type
        )
        if not (self._first_rotation or self.is_callers):
            self._first_rotation = list(core.obj_poses[core.protagonist_id][3:])
        return self._report(images[core.protagonist_id], self._target())

    def step(self, action: tuple[Any, ...]) -> dict[str, Any]:
        images, rewards, done, info = self.env.step(self._actions(action))
        ours = self.core.protagonist_id
        truncated = bool(info.get("TimeLimit.truncated"))
        return self._report(
            images[ours],
            self._target(),
            reward=float(rewards[ours] if np.ndim(rewards) else rewards),
            terminated=bool(done) and not truncated,
            truncated=truncated,
            success=bool(info["Success"]),
        )

    def _make(self, zoo_id: str) -> None:
        spec = _zoo_spec(zoo_id)
        arguments, self.step_limit = dict(spec["kwargs"]), spec["max_episode_steps"]
        # By module, because the package does not export every class that it registers.
        name = spec["entry_point"].split(":")[1]
        module = name.lower() if name in _ZOO_TASKS else "base_env"
        task_class = getattr(importlib.import_module(f"gym_unrealcv.envs.{module}"), name)
        if "reset_type" not in inspect.signature(task_class).parameters:
            del arguments["reset_type"]
        if self.settings["zoo_settings"]:
            file_argument = "env_file" if name in _ZOO_TASKS else "setting_file"
            arguments[file_argument] = self.settings["zoo_settings"]
        try:
            self._build(task_class, **arguments)
        except FileNotFoundError as error:
            raise BadSetting(
                f"{zoo_id} needs the settings file {error.filename}, which is missing. "
                "Give one as zoo_settings."
            ) from error

    def _target(self) -> Any:
        if self.task == "Navigation":
            return self.core.target_list[0]
        if self.task == "Track":
            return self.core.player_list[self.core.target_id]
        return getattr(self.core, "injured_agent", None)


class _Rescue(_Game):
    task = "ATEC"

    def reset(self, case: dict[str, Any] | None) -> dict[str, Any]:
        if case:
            self._load_map(case["env_id"], case["level"])
            self.core.injured_player_pose = case["injured_player_loc"]
            self.core.rescue_pose = case["stretcher_loc"]
            self.core.agent_pose = case["agent_loc"]
            self.core.ambulance_pose = case["ambulance_loc"]
        elif self.core.agent_pose is None:
            raise BadSetting("Give cases, or set the four poses on your engine.")
        self.env.reset()  # Its frame is from before the actors were moved.
        self._episode_began()
        if case:
            self.core.unrealcv.set_appearance(self.core.injured_agent, case["injured_agent_id"])
        return self.step(((0.0, 0.0), 0, 0))

    def step(self, action: tuple[Any, ...]) -> dict[str, Any]:
        # The info is one dict for all steps, so only its values leave here.
        image, reward, terminated, truncated, info = self.env.step(self._actions(action))
        if info["picked"] is None:
            raise RuntimeError("The game did not say whether the victim is being carried.")
        return self._report(
            image,
            self.core.stretcher if info["picked"] else self.core.injured_agent,
            reward=float(reward),
            terminated=bool(terminated),
            truncated=bool(truncated),
            carrying=bool(info["picked"]),
        )

    def _load_map(self, env_id: str, level: int) -> None:
        """Give each case a new environment on the running game, as the evaluation does."""
        if self.is_callers:
            made_as = getattr(self.core.spec, "id", env_id)
            if made_as != env_id:
                raise BadSetting(f"This case is for {env_id}, and your engine is {made_as}.")
            return
        if self.settings["checkout"] and self.settings["checkout"] not in sys.path:
            sys.path.insert(0, self.settings["checkout"])
        gym = importlib.import_module("gym")
        switch_env = importlib.import_module("gym_rescue.envs.wrappers.switch_env")
        previous = self.env
        try:
            self._build(
                lambda **arguments: gym.make(env_id, **arguments).unwrapped,
                action_type="Mixed",
                reset_type=level,
            )
        except gym.error.UnregisteredEnv as error:
            folder = Path(self.settings["games"]) / "settings"
            raise BadSetting(f"{env_id} has no settings file in {folder}.") from error
        if previous is not None:
            self.env = switch_env.SwitchEnvWrapper(self.env, previous)


class _RepliesWithDeadline:
    """Takes the place of a client's reply queue, on which a batch would wait for ever.

    It is for a caller's engine: no worker process stands between us and that one.
    """

    def __init__(self, client: Any, deadline_s: float) -> None:
        self._client = client
        self._replies = client.recv_data_q
        self._deadline_s = deadline_s
        self.put = self._replies.put

    def get(self, timeout: float | None = None) -> Any:
        deadline_s = timeout or self._deadline_s
        try:
            return self._replies.get(timeout=deadline_s)
        except queue.Empty:
            self._client.disconnect()  # A late reply would be taken for the next request's.
            raise TimeoutError(f"no answer in {deadline_s:g} s") from None


def _zoo_spec(zoo_id: str) -> dict[str, Any]:
    """Import UnrealZoo and return one registration. gym takes minutes over all 68,790."""
    found = {}

    def register(id: str, **spec: Any) -> None:
        if id == zoo_id:
            found.update(spec)

    with mock.patch("gym.envs.registration.register", register):
        importlib.import_module("gym_unrealcv")
    if not found:
        raise BadSetting(f"UnrealZoo has no {zoo_id}. Check the map's name.")
    return found


def _check_callers_engine(engine: Any, settings: dict[str, Any]) -> None:
    core = getattr(engine, "unwrapped", None)
    if core is None or getattr(core, "action_type", None) != "Mixed":
        raise BadSetting("engine must be an UnrealZoo or ATEC environment with Mixed actions.")
    usable = ["ColorMask"] if settings["masks"] else ["Color", "ColorMask"]
    if core.observation_type not in usable:
        raise BadSetting(f"The engine's observation_type must be {' or '.join(usable)}.")
    if not settings["zoo_id"] and not hasattr(core, "rescue_pose"):
        raise BadSetting("cases are for ATEC's rescue task, and this engine is UnrealZoo's.")


def _sleep_until(monotonic_s: float) -> None:
    time.sleep(max(0.0, monotonic_s - time.monotonic()))
