"""The Unreal adapter."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from envwrappers.actions import STEPS_PER_SECOND, Action
from envwrappers.base import DEFAULT_RESOLUTION, Frame, Info, checked_resolution
from envwrappers.bridge import BridgedEnv
from envwrappers.camera import wrap_degrees
from envwrappers.diagnosis import Finding, require
from envwrappers.goals import resize_mask
from envwrappers.unreal import needs
from envwrappers.unreal.cases import DEFAULT_TIMEOUT_S, RescueCase, read_cases, read_clue_image
from envwrappers.unreal.controls import DEFAULT_HOLD_S, DEFAULT_TURN_GAIN, MAPPINGS, Controller
from envwrappers.unreal.outcomes import UNJUDGED_TASKS, RescueJudge, zoo_outcome

_DEFAULT_ZOO_ID = "UnrealNavigation-SuburbNeighborhood_Day-MixedColor-v0"
_ZOO_ID = re.compile(r"Unreal(Agent|Navigation|Rendezvous|Rescue|Track)-\w+-MixedColor-v[0-6]")
_RESCUE_RESOLUTION = (640, 480)
_COLOUR_TOLERANCE = 3  # Per channel, as in UnrealCV's own masks.


class UnrealEnv(BridgedEnv):
    """UnrealZoo, or with ``cases`` ATEC's rescue task. The game starts at the first ``reset``.

    Args:
        zoo_id: an UnrealZoo id of the form ``Unreal<Task>-<Map>-MixedColor-v0``. By default,
            navigation in the suburb.
        cases: ATEC's test cases, as a ``.jsonl`` file or a list of ``RescueCase``. A reset plays
            ``options["case"]``, else the seed modulo their number.
        checkout: the folder that holds ATEC's ``gym_rescue``.
        games: the folder of packaged games; ``$UnrealEnv`` by default.
        zoo_settings: an UnrealZoo settings file, in place of the one that ``zoo_id`` names.
        engine: an UnrealZoo or ATEC environment that the caller made, with ``Mixed`` actions.
        turn_gain: degrees per second that one unit of angular velocity turns the character.
        hold_s: how long a walk goes on when the next step does not come.
        guard_drop: drop only on a new press of ``use`` while carrying. Otherwise any ``use``
            drops, which ends the episode.
        target_mask: add the task's target, as it shows in each frame, to ``info``.
        render_resolution: (width, height) that the game draws. By default ``resolution``, or
            ATEC's 640x480.
        offscreen: draw without a window.
        step_deadline_s: how long the game may leave a step unanswered.
        **options: as for ``BridgedEnv``, such as ``python`` and ``mapping``.

    Attributes:
        cases: the test cases; empty for UnrealZoo.
    """

    mappings = MAPPINGS
    ground_axes = ("x", "y")
    real_time = True
    package = needs.ZOO_PACKAGE
    driver_file = Path(__file__).with_name("driver.py")

    def __init__(
        self,
        zoo_id: str | None = None,
        *,
        cases: str | Path | Sequence[RescueCase] | None = None,
        checkout: str | Path | None = None,
        games: str | Path | None = None,
        zoo_settings: str | Path | None = None,
        engine: Any = None,
        turn_gain: float = DEFAULT_TURN_GAIN,
        hold_s: float = DEFAULT_HOLD_S,
        guard_drop: bool = True,
        target_mask: bool = False,
        resolution: tuple[int, int] = DEFAULT_RESOLUTION,
        render_resolution: tuple[int, int] | None = None,
        offscreen: bool = True,
        step_deadline_s: float = 15.0,
        **options: Any,
    ) -> None:
        if (zoo_id or zoo_settings) and (cases is not None or engine is not None):
            raise ValueError("zoo_id and zoo_settings do not go with cases or engine.")
        if checkout and cases is None:
            raise ValueError("checkout is for ATEC's rescue task, which also needs cases.")
        if zoo_id is not None and not _ZOO_ID.fullmatch(zoo_id):
            raise ValueError(
                f"zoo_id has the form {_DEFAULT_ZOO_ID}, with MixedColor, not {zoo_id!r}. "
                "For ATEC's rescue task, give cases."
            )
        if not 0 < turn_gain < math.inf:
            raise ValueError(f"turn_gain must be finite and above zero, not {turn_gain}.")
        if not 1 / STEPS_PER_SECOND <= hold_s <= 60:
            raise ValueError(f"hold_s must be from 0.05 to 60 seconds, not {hold_s}.")
        self.cases = () if cases is None else _checked_cases(cases)
        self._games = needs.games_folder(games)
        checkout = checkout and Path(checkout).expanduser().absolute()
        if self.cases:
            self.reset_options = ("case",)
            self.package = needs.rescue_package(checkout or None)
        drawn = render_resolution or (_RESCUE_RESOLUTION if self.cases else resolution)
        settings = {
            "zoo_id": None if self.cases else zoo_id or _DEFAULT_ZOO_ID,
            "zoo_settings": zoo_settings and str(Path(zoo_settings).expanduser().absolute()),
            "checkout": checkout and str(checkout),
            "games": str(self._games),
            "resolution": checked_resolution(drawn),
            "offscreen": bool(offscreen),
            "masks": bool(target_mask),
            "reply_deadline_s": step_deadline_s,
        }
        super().__init__(
            settings,
            engine=engine,
            resolution=resolution,
            step_deadline_s=step_deadline_s,
            **options,
        )
        if engine is None:
            # A settings file of the caller's may name a binary anywhere.
            find_binary = needs.find_rescue_binary if self.cases else needs.find_binary
            findings = [] if zoo_settings else [find_binary(self._games)]
            require("Unreal", [*findings, needs.find_checkout(checkout)] if checkout else findings)
        for file in filter(None, map(self._clue_file, self.cases)):
            if not file.is_file():
                raise ValueError(f"The clue image {file} is missing.")
        # From the first reset on, the engine says.
        self.has_judge = not (zoo_id or "").startswith(tuple(f"Unreal{x}-" for x in UNJUDGED_TASKS))
        self._turn_gain, self._hold_s, self._guard_drop = turn_gain, hold_s, guard_drop
        self._limit_is_the_callers = self.step_limit is not None

    @classmethod
    def diagnose(cls, python: str | Path | None = None) -> list[Finding]:
        return [*super().diagnose(python), needs.find_binary(needs.games_folder())]

    def _begin(self, seed: int, options: Mapping[str, Any]) -> Frame:
        case, clue = None, {}
        if self.cases:
            number = self._case_number(options.get("case", seed % len(self.cases)))
            case = self.cases[number]
            clue = {"case": number, **self._clue(case)}
        report = self._call("reset", seed=seed % 2**32, case=case and case.model_dump())
        if not self._limit_is_the_callers:
            self.step_limit = report["step_limit"]
        self.has_judge = report["task"] not in UNJUDGED_TASKS
        is_rescue = report["task"] == "ATEC"
        self._judge = (
            RescueJudge(case.timeout if case else DEFAULT_TIMEOUT_S) if is_rescue else None
        )
        self._controller = Controller(
            self.mapping.name,
            turn_gain=self._turn_gain,
            hold_s=self._hold_s,
            has_hands=is_rescue,
            guard_drop=self._guard_drop,
        )
        self._report = report
        self._began_at = self._reported_at = time.monotonic()
        return Frame(_rgb(report["image"]), {**self._info(), **clue})

    def _advance(self, action: Action) -> Frame:
        before = self._report
        plan = self._controller.plan(action, before["carrying"])
        self._report = report = self._call("step", **asdict(plan))
        now = time.monotonic()
        step_seconds, self._reported_at = now - self._reported_at, now
        self._controller.turned(report["pose"][4] - before["pose"][4])
        if self._judge:
            outcome = self._judge.outcome(report, plan.animation == "drop", now - self._began_at)
        else:
            outcome = zoo_outcome(report)
        info = {**self._info(), "step_seconds": step_seconds}
        return Frame(_rgb(report["image"]), info, report["reward"], **outcome)

    def _info(self) -> Info:
        x, y, z, body_pitch_up, yaw, _ = map(float, self._report["pose"])
        pitch = self._controller.pitch_degrees - body_pitch_up
        info: Info = {"pose": {"x": x, "y": y, "z": z, "pitch": pitch, "yaw": wrap_degrees(yaw)}}
        if self._judge:
            info.update(carrying=self._report["carrying"], score=self._judge.score)
        if colour := self._report["target_colour"]:
            object_colours = _rgb(self._report["image"][..., 3:]).astype(np.int16)
            mask = (np.abs(object_colours - colour) <= _COLOUR_TOLERANCE).all(axis=-1)
            info["target_mask"] = resize_mask(mask, *self.resolution)
        return info

    def _case_number(self, number: Any) -> int:
        is_whole = isinstance(number, int | np.integer) and not isinstance(number, bool)
        if not (is_whole and 0 <= number < len(self.cases)):
            raise ValueError(f"case is a number from 0 to {len(self.cases) - 1}, not {number!r}.")
        return int(number)

    def _clue_file(self, case: RescueCase) -> Path | None:
        names = case.reference_image_path
        return self._games / "ref_image" / names[0] if names else None

    def _clue(self, case: RescueCase) -> Info:
        """The image has no mask, so it is material for a prompt and not yet a goal."""
        clue: Info = {"clue_text": "\n".join(case.reference_text)}
        if file := self._clue_file(case):
            image = read_clue_image(file)
            clue["clue_image"] = cv2.resize(image, self.resolution, interpolation=cv2.INTER_AREA)
        return clue


def _checked_cases(cases: Any) -> tuple[RescueCase, ...]:
    if isinstance(cases, str | Path):
        return read_cases(cases)
    given = tuple(cases) if isinstance(cases, Sequence) else ()
    if not given or not all(isinstance(case, RescueCase) for case in given):
        raise ValueError("cases is a .jsonl file's path, or a list of at least one RescueCase.")
    return given


def _rgb(bgr: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(bgr[..., :3], cv2.COLOR_BGR2RGB)
