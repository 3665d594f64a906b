"""The MineRL adapter."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from envwrappers.actions import Action
from envwrappers.base import Frame, Info
from envwrappers.bridge import BridgedEnv
from envwrappers.diagnosis import Finding, find_display, find_java_8, require
from envwrappers.mapping import ActionMapping
from envwrappers.minerl.controls import LEGACY, MAPPINGS, fitted_to_task, native_action, without
from envwrappers.minerl.needs import PACKAGE, find_version
from envwrappers.minerl.pose import pose_of

BASALT_TASKS = ("FindCave", "MakeWaterfall", "CreateVillageAnimalPen", "BuildVillageHouse")
_DEFAULT_TASK = "MineRLHumanSurvival-v0"
# As long as MineStudio waits for the loading screen to go.
_MAX_LOADING_TICKS = 20
# The task declares no threshold. Only the shovel's 2,048 gets there: the rest add up to 1,571.
_UNDECLARED_THRESHOLDS = {"MineRLObtainDiamondShovel-v0": 2048.0}
_JUDGED_TASKS = ("MineRLTreechop-v0", *_UNDECLARED_THRESHOLDS)


class MineRLEnv(BridgedEnv):
    """MineRL behind the common interface. The game starts at the first ``reset``.

    After a reset, ``mapping`` is the one in force: 0.4.4's on that release, and without the
    keys that the task lacks.

    Args:
        task: one of ``BASALT_TASKS``, or any MineRL id; ``"MineRLHumanSurvival-v0"`` by default.
        disable_esc: never press ``ESC``, so the agent cannot end a BASALT episode, as in the
            S-BC paper.
        options: those of ``BridgedEnv``. ``engine`` is a MineRL environment, in place of ``task``.
    """

    mappings = MAPPINGS
    other_tasks = BASALT_TASKS
    ground_axes = ("z", "-x")
    package = PACKAGE
    driver_file = Path(__file__).with_name("driver.py")

    def __init__(self, task: str | None = None, *, disable_esc: bool = False, **options: Any):
        borrowed = options.get("engine") is not None
        if borrowed and task is not None:
            raise ValueError("Give only one of task and engine.")
        super().__init__({"task_id": _task_id(task)}, **options)
        if not borrowed:
            require("MineRL", [find_java_8(self.python)])
        self.has_judge = task in _JUDGED_TASKS  # From the first reset on, the engine says.
        self._chosen_mapping = self.mapping
        self._disable_esc = disable_esc
        self._use_mapping(self.mapping)

    @classmethod
    def diagnose(cls, python: str | Path | None = None) -> list[Finding]:
        python = PACKAGE.python(python)
        findings = PACKAGE.diagnose(python)
        if all(finding.met for finding in findings):
            findings.append(find_version(python))
        return [*findings, find_java_8(python), find_display()]

    def _begin(self, seed: int, options: Mapping[str, Any]) -> Frame:
        self._fit_to(self._call("describe"))
        report = self._call("reset", seed=seed)
        self._ticks, self._total_reward = 0, 0.0
        while _is_loading(report) and self._ticks < _MAX_LOADING_TICKS:
            report = self._tick({})
        if report["done"]:
            self._crashed("Minecraft ended the episode while it was loading")
        return Frame(report["pov"], _info(report))

    def _advance(self, action: Action) -> Frame:
        report = self._tick(native_action(action, self.mapping, self._task["starting_items"]))
        self._total_reward += report["reward"]
        limit = self._task["tick_limit"]
        success = self.has_judge and self._total_reward >= self._threshold
        escaped = self._basalt and action["ESC"] and bool(self.mapping.bindings["ESC"].native)
        out_of_time = report["timed_out"] or (limit is not None and self._ticks >= limit)
        ended_early = report["done"] and not out_of_time
        # Only 1.0 has ESC, and its game ends an episode for death alone. 0.4.4's has other ends.
        died = report["ended_by_game"] and "ESC" in self._task["action_keys"] and not success
        return Frame(
            report["pov"],
            _info(report),
            report["reward"],
            terminated=escaped or died or ended_early or (report["done"] and success),
            truncated=report["done"],
            success=success,
            failure="death" if died else None,
        )

    def _tick(self, action: Mapping[str, Any]) -> Any:
        self._ticks += 1
        return self._call("step", action=action)

    def _fit_to(self, task: Mapping[str, Any]) -> None:
        keys = task["action_keys"]
        self._task = task
        self._threshold = _UNDECLARED_THRESHOLDS.get(task["id"], task["reward_threshold"])
        self.has_judge = self._threshold is not None
        self._basalt = task["id"].startswith("MineRLBasalt")
        # Both releases use the same ids, so only the actions tell them apart.
        legacy = "equip" in keys and "inventory" not in keys
        if legacy and self._chosen_mapping.name != LEGACY:
            warnings.warn(
                "This is MineRL 0.4.4: an older Minecraft with no GUI or hotbar, under the same "
                "ids. `crossview doctor` shows how to install 1.0; mapping='0.4.4' accepts this.",
                stacklevel=1,
            )
        mapping = MAPPINGS[LEGACY] if legacy else self._chosen_mapping
        self._use_mapping(fitted_to_task(mapping, keys, task["starting_items"], self._basalt))

    def _use_mapping(self, mapping: ActionMapping) -> None:
        self.mapping = without(mapping, ["ESC"], "disabled") if self._disable_esc else mapping


def _task_id(task: str | None) -> str:
    if task is None:
        return _DEFAULT_TASK
    if task in BASALT_TASKS:
        return f"MineRLBasalt{task}-v0"
    if isinstance(task, str) and task.startswith("MineRL"):
        return task
    raise ValueError(
        f"Unknown task {task!r}; choose from {', '.join(BASALT_TASKS)}, "
        f"or give a MineRL id such as {_DEFAULT_TASK}."
    )


def _is_loading(report: Mapping[str, Any]) -> bool:
    return not report["done"] and not report["pov"].any()


def _info(report: Mapping[str, Any]) -> Info:
    return {"pose": pose_of(report["location"])} if report["location"] else {}
