"""Synthetic keys and mouse for one window. Every press has a time at which it lapses."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping

from Xlib import X
from Xlib.ext import xtest

from envwrappers.desktop.controls import MOUSE_BUTTONS, keysym
from envwrappers.desktop.xwindow import WindowProblem, XWindow

_RECENTRE_WAIT_S = 0.5  # One frame of a game that is struggling.
_POLL_S = 0.002


class Hands:
    """Presses the named keys and buttons and moves the pointer, through XTEST.

    Args:
        refocus: take back the focus and the pointer when they have left, instead of refusing.
        raw_mouse: the game never moves the pointer back to the centre, so do it for the game.
    """

    def __init__(
        self, window: XWindow, keys: Iterable[str], refocus: bool, raw_mouse: bool
    ) -> None:
        self._window = window
        self._refocus = refocus
        self._raw_mouse = raw_mouse
        self._codes = {key: self._code(key) for key in keys}
        self._lapses_at: dict[str, float] = {}
        self._pointer_is_a_cursor = False

    def take_focus(self) -> None:
        """Focus the window, with nothing held, even by an earlier owner that was killed."""
        self._window.claim_input()
        with self._window.receiving_input(may_take_focus=True):
            for key in self._codes:
                self._release(key)

    def withdraw(self) -> None:
        self.release_all()
        self._window.give_up_input()

    def act(self, holds_s: Mapping[str, float], right: int, down: int) -> None:
        """Move the pointer by some pixels, then hold just these keys, each for at most so long."""
        for key in self._lapses_at.keys() - holds_s.keys():
            self._release(key)
        self._move(right, down)
        with self._window.receiving_input(self._refocus):
            for key in [key for key in holds_s if key not in self._lapses_at]:
                self._lapses_at[key] = 0.0  # Known to be down, should anything fail from here.
                self._send(key, X.KeyPress, X.ButtonPress)
        pressed_at = time.monotonic()  # Only now has the server seen the presses.
        self._lapses_at = {key: pressed_at + seconds for key, seconds in holds_s.items()}

    def release_lapsed(self) -> float | None:
        """Release what has lapsed, and return the seconds until the next lapse, if any."""
        now = time.monotonic()
        for key in [key for key, lapse in self._lapses_at.items() if lapse <= now]:
            self._release(key)
        return min((lapse - now for lapse in self._lapses_at.values()), default=None)

    def release_all(self) -> None:
        for key in list(self._lapses_at):
            self._release(key)

    def _move(self, right: int, down: int) -> None:
        """Move in pieces that end inside the window, where the game can see all of each."""
        while right or down:
            with self._window.receiving_input(self._refocus):
                if self._raw_mouse:
                    self._window.centre_pointer()
                area, (x, y) = self._window.area(), self._window.pointer()
                to_x = min(max(x + right, 0), area.width - 1)
                to_y = min(max(y + down, 0), area.height - 1)
                if (to_x, to_y) == (x, y) and self._raw_mouse:
                    return  # The window is too small to move in.
                xtest.fake_input(self._window.display, X.MotionNotify, True, x=to_x - x, y=to_y - y)
            right, down = right - (to_x - x), down - (to_y - y)
            if (x, y) == (area.width // 2, area.height // 2):
                self._pointer_is_a_cursor = False
            if (right or down) and not self._raw_mouse and not self._is_recentred((to_x, to_y)):
                return

    def _is_recentred(self, edge: tuple[int, int]) -> bool:
        """Wait for the game to fetch the pointer from the edge. In a menu it never does."""
        give_up = time.monotonic() + (0 if self._pointer_is_a_cursor else _RECENTRE_WAIT_S)
        while self._window.pointer() == edge:
            if time.monotonic() >= give_up:
                self._pointer_is_a_cursor = True
                return False
            self.release_lapsed()
            time.sleep(_POLL_S)
        return True

    def _release(self, key: str) -> None:
        self._lapses_at.pop(key, None)
        self._send(key, X.KeyRelease, X.ButtonRelease)
        self._window.display.sync()

    def _send(self, key: str, key_event: int, button_event: int) -> None:
        event = button_event if key in MOUSE_BUTTONS else key_event
        xtest.fake_input(self._window.display, event, self._codes[key])

    def _code(self, key: str) -> int:
        code = MOUSE_BUTTONS.get(key) or self._window.display.keysym_to_keycode(keysym(key))
        if not code:
            raise WindowProblem(f"the display's keyboard layout has no key {key!r}")
        return int(code)
