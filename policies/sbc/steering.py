"""Turns a copied action into the one to play. Under the default settings they are the same.

The rules are those of the authors' code (fmalato/basalt_2022_submission, openai_vpt/agent.py).
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import cv2
import numpy as np

from envwrappers.actions import Action
from policies.sbc.settings import SBCSettings
from policies.sbc.table import Table

MAX_PITCH_DEGREES = 90.0

_RELEASED_TO_STAND_STILL = (
    *("forward", "back", "left", "right", "jump", "sprint"),
    *("attack", "use", "drop", "pickItem", "swapHands", "inventory", "ESC"),
)
_GUI_GREY = 198
_GUI_GREY_TOLERANCE = 0.35
_GUI_PROBE_SIZE = (128, 128)
#: (row, column) of points that are plain grey in each of three of Minecraft's screens.
_GUI_PROBES = (((60, 81), (60, 88), (45, 60)), ((58, 91), (40, 92)), ((58, 76), (40, 77)))


@dataclass(frozen=True)
class Posture:
    """What a player's actions so far add up to."""

    pitch_degrees: float
    gui_open: bool = False
    inventory_held: bool = False

    def after(self, action: Action) -> Posture:
        if action["inventory"]:  # Holding the key down toggles only once.
            gui_open = self.gui_open if self.inventory_held else not self.gui_open
        else:
            gui_open = self.gui_open and not action["ESC"]
        pitch = self.pitch_degrees + (0.0 if gui_open else float(action["camera"][0]))
        pitch = min(max(pitch, -MAX_PITCH_DEGREES), MAX_PITCH_DEGREES)
        return Posture(pitch, gui_open, bool(action["inventory"]))


class Demonstrators:
    """The demonstrators' postures, worked out for a demonstration when it is first followed."""

    def __init__(self, table: Table, settings: SBCSettings) -> None:
        self._table = table
        self._start = Posture(settings.pitch_offset_degrees)
        self._postures: dict[int, Posture] = {}

    def posture_after(self, row: int) -> Posture:
        if row not in self._postures:
            posture = self._start
            for each in self._table.rows_beside(row):
                self._postures[each] = posture = posture.after(self._table.action(each))
        return self._postures[row]


class Steering:
    """Adjusts the actions of one episode."""

    def __init__(self, settings: SBCSettings) -> None:
        self._settings = settings
        self._posture = Posture(settings.pitch_offset_degrees)

    def carried_out(self, action: Action) -> None:
        if action["inventory"]:  # The mouse is still the GUI's on the step that shuts it.
            action = {**action, "camera": (0.0, 0.0)}
        self._posture = self._posture.after(action)

    def adjust(
        self, copied: Action, demonstrator: Posture | None, pov: np.ndarray, episode_steps: int
    ) -> Action:
        """``demonstrator`` is needed only with ``track_gui`` or ``pitch_as_position``."""
        settings, action = self._settings, dict(copied)
        if episode_steps < settings.warmup_steps:
            action |= dict.fromkeys(_RELEASED_TO_STAND_STILL, 0)
        if demonstrator and settings.track_gui:
            if shows_gui(pov):
                self._posture = replace(self._posture, gui_open=True)
            action["inventory"] = 0
            if self._posture.gui_open != demonstrator.gui_open:
                action |= {**dict.fromkeys(_RELEASED_TO_STAND_STILL, 0), "inventory": 1}
        if episode_steps < settings.escape_after_steps and not self._posture.gui_open:
            action["ESC"] = 0

        pitch, yaw = action["camera"]
        limit = 180.0
        if not action["inventory"] and not self._posture.after(action).gui_open:
            limit = settings.camera_limit_degrees
            if demonstrator and settings.pitch_as_position:
                pitch = demonstrator.pitch_degrees - self._posture.pitch_degrees
        action["camera"] = np.clip([pitch, yaw], -limit, limit).astype(np.float32)
        return action


def shows_gui(pov: np.ndarray) -> bool:
    """Say whether a Minecraft frame shows a screen, such as a chest's, that no key opened."""
    small = cv2.resize(pov, _GUI_PROBE_SIZE, interpolation=cv2.INTER_LINEAR).astype(int)
    return any(
        np.abs([small[point] - _GUI_GREY for point in points]).mean() < _GUI_GREY_TOLERANCE
        for points in _GUI_PROBES
    )
