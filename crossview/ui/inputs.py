"""Turns a person's keys and mouse, which change at any moment, into one action per step."""

from __future__ import annotations

import threading
from collections.abc import Iterable

import numpy as np

from envwrappers.actions import Action, noop_action

_MAX_TURN_DEGREES = 179.0  # Half a turn or more could be read as one the other way.


class InputState:
    """Safe to use from several threads.

    >>> inputs = InputState()
    >>> inputs.update(["jump"], (0, 1)), inputs.update([], (0, 2))
    (None, None)
    >>> [(action["jump"], float(action["camera"][1])) for action in (inputs.take(), inputs.take())]
    [(1, 3.0), (0, 0.0)]
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: set[str] = set()
        self._pressed: set[str] = set()
        self._turn = np.zeros(2)

    def update(self, held: Iterable[str], turn_degrees: tuple[float, float]) -> None:
        with self._lock:
            now_held = set(held)
            self._pressed |= now_held - self._held
            self._held = now_held
            self._turn += turn_degrees

    def release(self) -> None:
        """Let go of everything, and forget what no step has taken yet."""
        with self._lock:
            self._held, self._pressed, self._turn = set(), set(), np.zeros(2)

    def take(self) -> Action:
        """Return what is held, and what was pressed since the last step however briefly."""
        with self._lock:
            action = noop_action() | dict.fromkeys(self._held | self._pressed, 1)
            action["camera"] = self._turn.clip(-_MAX_TURN_DEGREES, _MAX_TURN_DEGREES)
            self._pressed, self._turn = set(), np.zeros(2)
        return action
