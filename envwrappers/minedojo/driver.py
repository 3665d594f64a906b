"""Runs in MineDojo's own Python, with nothing of ours."""

from __future__ import annotations

import contextlib
import difflib
import os
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

# Minecraft takes the seed "0" to mean a random one. It hashes other text, and this hashes to 0.
_WORLD_SEED_ZERO = "f5a5a608"
_REPORTED = ("xpos", "ypos", "zpos", "pitch", "yaw", "life", "living_death_event_fired")


class BadSetting(Exception):
    """The bridge raises this as ``ValueError``."""


class Driver:
    def __init__(
        self,
        task_id: str,
        task_options: dict[str, Any],
        image_size: list[int],
        teleport_range: int,
        engine: Any = None,
    ) -> None:
        self._prompt = None
        self._borrowed = engine is not None
        if engine is None:
            _prepare_process()
            options = {**task_options, "image_size": tuple(image_size)}
            engine, self._prompt = _build(task_id, options, teleport_range)
        self._env = engine
        self._sim = engine.unwrapped
        self._layers = _layers_of(engine)
        self._has_world = False

    def reset(self, seed: int, new_world: bool) -> dict[str, Any]:
        """Make the seed's world, or kill and teleport the player in the present one."""
        fast_resetters = [layer for layer in self._layers if "_server_start" in vars(layer)]
        new_world = new_world or not (fast_resetters and self._has_world)
        self._seed_generators(seed)
        if new_world:
            for wrapper in fast_resetters:
                # Left in place, the old world's counters would be what success is measured from.
                wrapper._server_start, wrapper._info_prev_reset = False, None
        with self._guarded():
            obs = self._reset_in_new_world(seed) if new_world else self._env.reset()
            self._has_world = True
            about = {"new_world": new_world, "prompt": self._prompt, "has_rule": self._has_rule()}
            return {**self._report(obs), **about}

    def step(self, keys: dict[str, Any]) -> dict[str, Any]:
        with self._guarded():
            obs, reward, done, _ = self._env.step({**self._env.action_space.no_op(), **keys})
            success = bool(getattr(self._env, "is_successful", False))
            return {**self._report(obs), "reward": reward, "done": done, "success": success}

    def close(self) -> None:
        self._env.close()
        # MineDojo would try its dead game again at the next reset, and never close another.
        self._sim._bridge_env._instances, self._sim._bridge_env._already_closed = [], False

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            if self._borrowed:  # No worker ends with the failure to take the game along.
                self.close()
            raise

    def _has_rule(self) -> bool:
        """Say whether anything decides success. A creative task's flag is always false."""
        kinds = {kind.__name__ for layer in self._layers for kind in type(layer).__mro__}
        return hasattr(self._env, "is_successful") and "CreativeMeta" not in kinds

    def _seed_generators(self, seed: int) -> None:
        """Seed what MineDojo seeds only in its constructors: spawns, and the game's launch."""
        for layer in (*self._layers, self._sim._bridge_env):
            state = vars(layer)
            if "_rng" in state:
                state["_rng"] = np.random.default_rng(seed)
            for name in state.keys() & {"_mob_spawn_range_space", "_extra_spawn_range_space"}:
                state[name].seed(seed)

    def _reset_in_new_world(self, seed: int) -> Any:
        """Put the seed in the mission, which saves launching a game for each new seed."""
        generator = self._sim._sim_spec._world_generator_handlers[0]
        settings = vars(generator)
        given = dict(settings)
        if "force_reset" in settings:
            settings["force_reset"] = True
        if settings.get("world_seed") == "":  # A world seed of the user's own stays.
            settings["world_seed"] = str(seed) if seed else _WORLD_SEED_ZERO
        try:
            return self._env.reset()
        finally:
            settings.update(given)

    def _report(self, obs: dict[str, Any]) -> dict[str, Any]:
        # No mission has a way to end. So an end is a failure, and obs may be the previous one.
        if self._sim.is_terminated:
            raise ConnectionError("Minecraft closed its connection or abandoned the mission.")
        info = self._sim.prev_info
        return {
            "rgb": obs["rgb"].transpose(1, 2, 0),
            "player": {name: info[name] for name in _REPORTED},
            "items": [(slot["name"], slot["quantity"]) for slot in info["inventory"]],
        }


def _prepare_process() -> None:
    if not os.environ.get("DISPLAY"):
        os.environ["MINEDOJO_HEADLESS"] = "1"
    vars(np).setdefault("unicode_", np.str_)  # MineDojo uses this name, which numpy 2 removed.


def _build(task_id: str, options: dict[str, Any], teleport_range: int) -> tuple[Any, str | None]:
    """Return a task and its text. ``minedojo.make`` refuses keyboard-and-mouse control."""
    from minedojo import sim, tasks  # type: ignore[import-not-found]

    kind, settings = _look_up(tasks, task_id)
    settings = {**settings, **options, "event_level_control": False}
    try:
        if "initial_inventory" in settings:
            slots = settings["initial_inventory"].items()
            settings["initial_inventory"] = [
                # JSON has made text of the slots' numbers.
                sim.InventoryItem(int(slot) if str(slot).isdigit() else slot, **item)
                for slot, item in slots
            ]
        task = tasks.MetaTaskName2Class[kind](**settings)
    except (AssertionError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise BadSetting(f"MineDojo cannot build {task_id!r}: {error!r}") from error
    # Only combat tasks take a teleport range, so every task gets a wrapper of ours.
    resetter = tasks.FastResetWrapper(task.unwrapped, random_teleport_range=teleport_range)
    if task is task.unwrapped:
        return resetter, None
    task.env = resetter
    if kind == "playthrough":  # Its own step raises AttributeError, and never judges.
        task.reset = types.MethodType(tasks.MetaTaskBase.reset, task)
        task.step = types.MethodType(tasks.MetaTaskBase.step, task)
    return task, tasks.ALL_TASK_INSTRUCTIONS.get(task_id, [None])[0]


def _look_up(tasks: Any, task_id: str) -> tuple[str, dict[str, Any]]:
    """Return the kind of task and a copy of its settings. MineDojo's own look-up consumes them."""
    if task_id in tasks.ALL_TASKS_SPECS:
        settings = dict(tasks.ALL_TASKS_SPECS[task_id])
        del settings["prompt"]
        return settings.pop("__cls__"), settings
    if task_id in tasks.ALL_CREATIVE_TASK_IDS:
        return "creative", {}
    if task_id in tasks.MetaTaskName2Class:
        return task_id, {}
    known = [*tasks.ALL_TASK_IDS, *tasks.MetaTaskName2Class]
    nearest = ", ".join(difflib.get_close_matches(task_id, known, cutoff=0))
    raise BadSetting(f"MineDojo has no task {task_id!r}. Its nearest ids are {nearest}.")


def _layers_of(env: Any) -> list[Any]:
    """Return each wrapper and the simulator, since wrappers do not pass on private names."""
    return [env] if env is env.unwrapped else [env, *_layers_of(env.env)]
