"""The adapter for any game in an X11 window."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from envwrappers.actions import Action
from envwrappers.base import CrossViewEnv, Frame
from envwrappers.desktop.controls import MAPPINGS, MINECRAFT_DEGREES_PER_PIXEL, rebound
from envwrappers.desktop.window import (
    ATTACK_GRACE_S,
    GameWindow,
    WindowLost,
    WindowSettings,
    find_packages,
)
from envwrappers.diagnosis import Finding, find_display, require
from envwrappers.errors import EngineCrashed, require_positive
from envwrappers.runtime.per_process import PerProcess, require_own


class DesktopEnv(CrossViewEnv):
    """Plays a game that is already running. It neither starts, restarts nor closes the game.

    Args:
        window: the window's X11 id, or its whole title, in which ``*`` stands for any text.
        display: such as ``":1"``; by default ``DISPLAY``.
        keys: changes to Minecraft's default controls, such as ``{"inventory": "i", "ESC": None}``.
            A key is an X11 keysym name, ``"mouse_left"``, ``"mouse_middle"`` or ``"mouse_right"``.
        degrees_per_pixel: how far the game turns when the mouse moves one pixel.
        raw_mouse: for a game that reads raw motion and never re-centres the pointer.
        refocus: when the focus or the pointer leaves the window during an episode, take it back.
            By default the step raises ``EngineCrashed`` instead, so a person can always take over.
        attack_grace_s: how long attack stays down after its step while the policy thinks.
        deadline_s: how long the window may take to appear, and the display to answer.
        options: ``mapping``, ``resolution``, ``step_limit`` and ``render_mode``.
    """

    mappings = MAPPINGS
    real_time = True
    has_judge = False
    _window = PerProcess[GameWindow]()

    def __init__(
        self,
        window: int | str | None = None,
        *,
        display: str | None = None,
        keys: Mapping[str, str | None] | None = None,
        degrees_per_pixel: float = MINECRAFT_DEGREES_PER_PIXEL,
        raw_mouse: bool = False,
        refocus: bool = False,
        attack_grace_s: float = ATTACK_GRACE_S,
        deadline_s: float = 10.0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        require("The desktop adapter", find_packages() if display else self.diagnose())
        if isinstance(window, bool) or not isinstance(window, int | str) or not window:
            raise ValueError(
                f"Say which window gets the keys and mouse, not {window!r}: window='Its title', "
                "where * stands for any text, or window=0x400002, the id that xwininfo prints."
            )
        require_positive(degrees_per_pixel=degrees_per_pixel, deadline_s=deadline_s)
        if not 0 <= attack_grace_s < math.inf:
            raise ValueError(f"attack_grace_s must be finite and at least 0, not {attack_grace_s}.")
        self.mapping = rebound(self.mapping, keys or {})
        self._settings = WindowSettings(
            display=display or os.environ["DISPLAY"],
            window=window,
            mapping=self.mapping,
            deadline_s=deadline_s,
            degrees_per_pixel=degrees_per_pixel,
            refocus=refocus,
            raw_mouse=raw_mouse,
            attack_grace_s=attack_grace_s,
        )

    @classmethod
    def diagnose(cls, python: str | Path | None = None) -> list[Finding]:
        return [*find_packages(), find_display()]

    def _begin(self, seed: int, options: Mapping[str, Any]) -> Frame:
        with self._stage("reset") as window:
            window.begin()
            return Frame(window.capture())

    def _advance(self, action: Action) -> Frame:
        require_own(self._window)
        with self._stage("step") as window:
            window.play(action)
            frame = Frame(window.capture(), {"step_seconds": window.lap_seconds()})
            if self.steps + 1 == self.step_limit:
                window.end()
            return frame

    def _stop(self) -> None:
        window, self._window = self._window, None
        if window:
            window.close()

    @contextlib.contextmanager
    def _stage(self, name: str) -> Iterator[GameWindow]:
        window = self._window = self._window or GameWindow(self._settings, os.environ)
        try:
            yield window
        except BaseException as error:
            self._stop()
            if isinstance(error, WindowLost):
                raise EngineCrashed(name, str(error)) from error
            raise
