"""Runs the controller on a thread of its own, at 20 steps a second, whatever the browser does."""

from __future__ import annotations

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded

from crossview.ui import messages
from crossview.ui.choices import Choices
from crossview.ui.controller import Controller
from envwrappers import EngineCrashed, EngineUnavailable
from envwrappers.actions import STEPS_PER_SECOND
from policies.prompting import GoalPrompter

#: A person's game waits when the page is this far behind, as they would be playing blind.
MAX_UNSEEN_STEPS = 10
MAX_WAITING_ORDERS = 64
#: The faults whose messages are written for users.
EXPECTED_ERRORS = (ValueError, OSError, ResetNeeded, EngineCrashed, EngineUnavailable)

_STEP_S = 1 / STEPS_PER_SECOND
_CATCH_UP_S = 2 * _STEP_S  # After a longer stall, the lost steps are not rushed through.
_PAUSE = messages.Plain(type="pause")


@dataclass(frozen=True)
class Snapshot:
    """All that the page shows at one moment.

    Attributes:
        trail: the episode's, which only grows. ``trail_length`` of it belongs to this moment.
    """

    state: dict[str, Any]
    pictures: dict[str, bytes]
    trail: Sequence[dict[str, Any]]
    trail_length: int
    steps: int


class Session:
    """The first episode opens at once, so that a bad flag is an error in the terminal.

    Attributes:
        on_change: called on the session's thread when there is a new ``snapshot``.
        steps_seen: the ``steps`` of the latest snapshot that the page has drawn.
    """

    def __init__(self, choices: Choices, prompter: GoalPrompter, notice: str | None = None) -> None:
        self.choices, self.folders = choices, choices.folders
        self.on_change: Callable[[], Any] = lambda: None
        self.steps_seen = 0
        self._orders: queue.SimpleQueue[messages.Order | np.ndarray | None] = queue.SimpleQueue()
        self._problem = notice
        self._problem_count = int(notice is not None)
        self.controller = Controller(choices, prompter, announce=self._publish)
        try:
            self.controller.open(self.controller.setup)
        except BaseException:
            self.controller.close()
            raise
        self._publish()
        self._thread = threading.Thread(target=self._work, name="crossview-session", daemon=True)
        self._thread.start()

    def submit(self, order: messages.Order | np.ndarray) -> None:
        """Take an order from any thread. Keys and the mouse do not wait in line."""
        if isinstance(order, messages.Controls) and order.type == "controls":
            self.controller.inputs.update(order.held, order.turn)
        elif isinstance(order, messages.Plain) and order.type == "pause":
            self.pause()
        elif self._orders.qsize() >= MAX_WAITING_ORDERS:
            raise ValueError("The game is busy, and too many orders are waiting. Try again soon.")
        else:
            self._orders.put(order)

    def pause(self) -> None:
        """Release every key and stop. This is never refused."""
        self.controller.inputs.release()
        if self._orders.qsize() <= MAX_WAITING_ORDERS:  # Beyond that, the last one is a pause.
            self._orders.put(_PAUSE)

    def close(self) -> None:
        """Finish what was ordered, save a recording in progress, and end the engine."""
        self._orders.put(None)
        self._thread.join()

    def _work(self) -> None:
        due = time.monotonic()
        while True:
            wait_s = max(due - time.monotonic(), 0) if self.controller.running else None
            try:
                order = self._orders.get(timeout=wait_s)
            except queue.Empty:
                due = max(due, time.monotonic() - _CATCH_UP_S) + _STEP_S
                self._attempt(self._step_unless_unseen)
                continue
            if order is None:
                self._problem = None
                self._attempt(self.controller.close)
                if self._problem:  # No page is left to show it.
                    logging.getLogger(__name__).error("While stopping: %s", self._problem)
                return
            was_running = self.controller.running
            # A reload sends these two, and should still show what went wrong.
            if order is not _PAUSE and not isinstance(order, messages.Sign):
                self._problem = None
            self._attempt(self.controller.handle, order)
            if not was_running:
                due = time.monotonic()

    @property
    def _waits_for_page(self) -> bool:
        unseen_steps = self.controller.steps - self.steps_seen
        return self.controller.setup.mode == "play" and unseen_steps >= MAX_UNSEEN_STEPS

    def _step_unless_unseen(self) -> None:
        if not self._waits_for_page:
            self.controller.step()

    def _attempt(self, work: Callable[..., None], *arguments: Any) -> None:
        try:
            work(*arguments)
        except Exception as error:
            self.controller.pause()
            self._problem = explain(error)
            self._problem_count += 1
        self._publish()

    def _publish(self, busy: str | None = None) -> None:
        controller = self.controller
        episode, goal_view = controller.episode, controller.steering.shown
        notes = {
            "busy": busy,
            "problem": self._problem,
            "problem_count": self._problem_count,
            "waiting": self._waits_for_page,
        }
        pictures = {"frame": episode.jpeg} if episode else {}
        pictures |= {"goal": goal_view.jpeg} if goal_view else {}
        pictures |= controller.queue.pictures()
        trail: Sequence[dict[str, Any]] = episode.trail if episode else []
        self.snapshot = Snapshot(
            controller.describe() | notes, pictures, trail, len(trail), controller.steps
        )
        self.on_change()


def explain(error: Exception) -> str:
    """Return an error's message for the page. One that is a bug also goes to the terminal."""
    if isinstance(error, EXPECTED_ERRORS):
        return str(error)
    logging.getLogger(__name__).error("The page met an unexpected error.", exc_info=error)
    return f"{type(error).__name__}: {error}. The terminal has the details."
