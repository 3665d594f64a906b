"""Plays a window at 20 Hz, through an operator process."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import socket
import subprocess
import sys
import time
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from envwrappers.actions import BUTTONS, STEPS_PER_SECOND, Action
from envwrappers.bridge import wire
from envwrappers.camera import CarryingAxis
from envwrappers.desktop.controls import MINECRAFT_DEGREES_PER_PIXEL
from envwrappers.diagnosis import Finding
from envwrappers.mapping import ActionMapping

STEP_S = 1 / STEPS_PER_SECOND
#: A policy that answers this soon after a frame keeps the beat, and its keys stay down.
GRACE_S = STEP_S / 2
#: Letting go of attack for an instant loses the progress of digging, so it gets longer.
ATTACK_GRACE_S = 0.25

_OPERATOR_START_S = 60.0
_OPERATOR_EXIT_S = 2.0
_MAX_TURN_DEGREES = 180.0


class WindowLost(Exception):
    """The window or its display failed, or would not be the one to get the input."""


@dataclass(frozen=True)
class WindowSettings:
    """Which window to play, and how. ``DesktopEnv`` describes each field."""

    display: str
    window: int | str
    mapping: ActionMapping
    deadline_s: float
    degrees_per_pixel: float = MINECRAFT_DEGREES_PER_PIXEL
    refocus: bool = False
    raw_mouse: bool = False
    attack_grace_s: float = ATTACK_GRACE_S


def find_packages() -> list[Finding]:
    fix = "pip install 'mss>=10.2' 'python-xlib>=0.33'"
    found = {name: bool(importlib.util.find_spec(name)) for name in ("mss", "Xlib")}
    return [
        Finding(f"package {name}", met, "installed" if met else "not installed", fix)
        for name, met in found.items()
    ]


class GameWindow:
    """A window, from ``begin`` until ``close``. Close it after any error, Ctrl-C included."""

    def __init__(self, settings: WindowSettings, environment: Mapping[str, str]) -> None:
        self._settings = settings
        self._keys = {button: settings.mapping.bindings[button].native for button in BUTTONS}
        self._connection, theirs = socket.socketpair()
        with theirs:
            operator = subprocess.Popen(
                [sys.executable, "-P", "-m", "envwrappers.desktop.operator", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env={**environment, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C must leave it alive, to release the keys.
            )
        self._close = weakref.finalize(self, _dismiss, operator, self._connection, os.getpid())
        self._is_found = False

    def begin(self) -> None:
        """Focus the window with nothing held, and forget the camera's remainder."""
        if not self._is_found:
            self._find()
        self._call("take_focus")
        self._pitch, self._yaw = CarryingAxis(), CarryingAxis()
        self._beat = self._lap_start = time.monotonic()

    def end(self) -> None:
        """Release everything, and leave the display to others until the next ``begin``."""
        self._call("withdraw")

    def play(self, action: Action) -> tuple[float, float]:
        """Send a complete action, wait out its step, and return the (pitch, yaw) degrees sent."""
        holds_s = {
            key: STEP_S + (self._settings.attack_grace_s if button == "attack" else GRACE_S)
            for button, keys in self._keys.items()
            for key in keys
            if action[button]
        }
        pitch, yaw = action["camera"].clip(-_MAX_TURN_DEGREES, _MAX_TURN_DEGREES).tolist()
        scale = self._settings.degrees_per_pixel
        right, down = self._yaw.units(yaw, scale), self._pitch.units(pitch, scale)
        self._call("act", holds_s=holds_s, right=right, down=down)
        # A late action still gets a whole step, and later ones do not hurry to catch up.
        sent = time.monotonic()
        self._beat = (self._beat if sent - self._beat <= GRACE_S else sent) + STEP_S
        time.sleep(self._beat - sent)
        return down * scale, right * scale

    def capture(self) -> np.ndarray:
        """Return the window's picture now, as RGB."""
        return cv2.cvtColor(self._call("capture"), cv2.COLOR_BGRA2RGB)

    def lap_seconds(self) -> float:
        """Return the time since this was last asked, or since ``begin``."""
        start, self._lap_start = self._lap_start, time.monotonic()
        return self._lap_start - start

    def release_all(self) -> None:
        self._call("release_all")

    def close(self) -> None:
        """Release everything, and wait until that is done. Safe to repeat."""
        self._close()

    def _find(self) -> None:
        given = self._settings
        window = {"display_name": given.display, "wanted": given.window, "wait_s": given.deadline_s}
        keys = sorted({key for keys in self._keys.values() for key in keys})
        hands = {"keys": keys, "refocus": given.refocus, "raw_mouse": given.raw_mouse}
        opening = {"window": window, "hands": hands, "owner": os.getpid()}
        self._exchange(opening, _OPERATOR_START_S + given.deadline_s)
        self._is_found = True

    def _call(self, name: str, **arguments: Any) -> Any:
        return self._exchange([name, arguments], self._settings.deadline_s)

    def _exchange(self, request: Any, deadline_s: float) -> Any:
        try:
            wire.send(self._connection, wire.encode(request))
            reply = wire.receive(self._connection, time.monotonic() + deadline_s)
        except TimeoutError:
            raise WindowLost(f"the display gave no answer in {deadline_s:g} s") from None
        except (EOFError, OSError) as error:
            raise WindowLost("the process that operates the window has ended") from error
        if "problem" in reply:
            raise WindowLost(reply["problem"])
        return reply["result"]


def _dismiss(operator: subprocess.Popen[bytes], connection: socket.socket, owner: int) -> None:
    if os.getpid() != owner:  # A forked child must leave its parent's window alone.
        return
    with connection:
        connection.shutdown(socket.SHUT_RDWR)
    with contextlib.suppress(subprocess.TimeoutExpired):
        operator.wait(_OPERATOR_EXIT_S)
    operator.kill()
    operator.wait()
