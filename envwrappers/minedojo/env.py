"""The MineDojo adapter."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from envwrappers.actions import Action
from envwrappers.base import DEFAULT_RESOLUTION, Frame, Info, Observation, checked_resolution
from envwrappers.bridge import BridgedEnv
from envwrappers.diagnosis import Finding, require
from envwrappers.errors import EngineCrashed
from envwrappers.minedojo.controls import MAPPINGS
from envwrappers.minedojo.installation import PACKAGE, find_build, find_game_needs
from envwrappers.minedojo.tasks import SBC_TASKS, Task, find_task
from envwrappers.minerl.controls import native_action
from envwrappers.minerl.pose import pose_of

_DEFAULT_TASK = "harvest_log"
_FIRST_LAUNCH_DEADLINE_S = 1800.0  # Gradle downloads and compiles the game.
_MAX_RESPAWN_TICKS = 100
_OURS_TO_SET = {
    "event_level_control": "keyboard and mouse need it off",
    "fast_reset": "give the adapter fast_reset",
    "fast_reset_random_teleport_range": "give the adapter teleport_range",
    "image_size": "give the adapter resolution",
    "seed": "give it to reset",
}


class MineDojoEnv(BridgedEnv):
    """MineDojo behind the common interface. The game starts at the first ``reset``.

    ``reset(seed=s)`` generates the world of that seed. A later ``reset()`` is MineDojo's fast
    reset: it kills and teleports the player, and the world stays as it was left.

    Args:
        task: one of ``SBC_TASKS``, ``harvest_log`` by default, or any MineDojo task id.
        task_options: plain data for the constructor of MineDojo's task class, such as
            ``specified_biome``. ``initial_inventory`` maps slots to ``InventoryItem``'s fields.
        teleport_range: how many blocks a fast reset may move the player, in place of the task's.
        fast_reset: false makes every reset generate a world.
        end_on_death: false lets the episode go on after the respawn, as MineDojo itself does.
        engine: a task that the caller built with ``event_level_control=False``, in place of the
            first three.
        resolution: (width, height) of the observations, at which the game renders.
        step_limit: steps until truncation, in place of the task's own limit.
        options: the arguments of ``BridgedEnv``, such as ``python`` and ``restart_every``.
    """

    mappings = MAPPINGS
    other_tasks = tuple(SBC_TASKS)
    ground_axes = ("z", "-x")
    package = PACKAGE
    driver_file = Path(__file__).with_name("driver.py")

    def __init__(
        self,
        task: str | None = None,
        *,
        task_options: Mapping[str, Any] | None = None,
        teleport_range: int | None = None,
        fast_reset: bool = True,
        end_on_death: bool = True,
        engine: Any = None,
        resolution: tuple[int, int] = DEFAULT_RESOLUTION,
        step_limit: int | None = None,
        **options: Any,
    ) -> None:
        if engine is None:
            self._task = find_task(_DEFAULT_TASK if task is None else task)
        elif (task, task_options, teleport_range) != (None, None, None):
            raise ValueError("An engine that you made has its own task, options and range.")
        else:
            _check_keyboard_and_mouse(engine)
            self._task = Task(id="")
        width, height = checked_resolution(resolution)
        settings = {
            "task_id": self._task.id,
            "task_options": _checked_task_options({} if task_options is None else task_options),
            "image_size": (height, width),
            "teleport_range": _checked_range(
                self._task.teleport_range if teleport_range is None else teleport_range
            ),
        }
        super().__init__(
            settings,
            engine=engine,
            resolution=resolution,
            step_limit=self._task.step_limit if step_limit is None else step_limit,
            **{"reset_deadline_s": _FIRST_LAUNCH_DEADLINE_S, **options},
        )
        if engine is None:
            require(self.mapping.engine, find_game_needs(self.python))
        # From the first reset on, the engine says.
        self.has_judge = not self._task.id.startswith(("creative", "open-ended"))
        self._fast_reset = fast_reset
        self._end_on_death = end_on_death
        self._seed_was_given = False

    @classmethod
    def diagnose(cls, python: str | Path | None = None) -> list[Finding]:
        findings, python = super().diagnose(python), cls.package.python(python)
        if all(finding.met for finding in findings):
            findings.append(find_build(python))
        return [*findings, *find_game_needs(python)]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, Info]:
        self._seed_was_given = seed is not None
        return super().reset(seed=seed, options=options)

    def _begin(self, seed: int, options: Mapping[str, Any]) -> Frame:
        new_world = self._seed_was_given or not self._fast_reset
        try:
            opening = self._call("reset", seed=seed, new_world=new_world)
        except EngineCrashed as crash:
            if self._users_engine is None and "MixinGradle" in str(crash):
                require(self.mapping.engine, [find_build(self.python)])
            raise
        self.has_judge = opening["has_rule"]
        report = self._after_respawn(opening)
        about = {
            "new_world": opening["new_world"],
            "prompt": self._task.prompt or opening["prompt"],
        }
        return Frame(report["rgb"], {**_info(report), **about})

    def _advance(self, action: Action) -> Frame:
        report = self._call("step", keys=native_action(action, self.mapping))
        died = self._end_on_death and _is_dying(report) and not report["success"]
        return Frame(
            report["rgb"],
            _info(report),
            reward=report["reward"],
            terminated=report["success"] or died,
            truncated=report["done"],  # Short of success, only a wrapper of the user's says so.
            success=report["success"],
            failure="death" if died else None,
        )

    def _after_respawn(self, report: Mapping[str, Any]) -> Mapping[str, Any]:
        """Wait out the fast reset's own kill, which must not end the new episode."""
        for _ in range(_MAX_RESPAWN_TICKS):
            if not _is_dying(report):
                return report
            report = self._call("step", keys={})
        return self._crashed(f"the player did not respawn in {_MAX_RESPAWN_TICKS} ticks")


def _is_dying(report: Mapping[str, Any]) -> bool:
    """The game respawns the player by itself, so either sign may last only a tick."""
    return bool(report["player"]["living_death_event_fired"] or report["player"]["life"] <= 0)


def _info(report: Mapping[str, Any]) -> Info:
    player = report["player"]
    inventory: Counter[str] = Counter()
    for name, quantity in report["items"]:
        if name != "air" and quantity:
            inventory[name] += quantity
    return {
        "pose": pose_of(player),
        "health": float(player["life"]),
        "inventory": dict(inventory),
    }


def _check_keyboard_and_mouse(engine: Any) -> None:
    if "hotbar.1" not in getattr(getattr(engine, "action_space", None), "spaces", {}):
        raise ValueError(
            "This engine takes no keyboard and mouse, and none from minedojo.make does. Build a "
            "class of minedojo.tasks, such as HarvestMeta, with event_level_control=False."
        )


def _checked_task_options(task_options: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(task_options, Mapping):
        raise ValueError(f"task_options is a dict of settings, not {task_options!r}.")
    for name, advice in _OURS_TO_SET.items():
        if name in task_options:
            raise ValueError(f"Leave {name} out of task_options: {advice}.")
    return dict(task_options)


def _checked_range(blocks: int) -> int:
    if not isinstance(blocks, Integral) or blocks < 0:
        raise ValueError(f"teleport_range is a whole number of blocks from 0, not {blocks!r}.")
    return int(blocks)
