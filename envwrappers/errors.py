"""Errors that every engine adapter raises."""

from __future__ import annotations

import math

#: An episode is played this often, each time in a new engine, before its crashes are given up on.
ATTEMPTS_PER_EPISODE = 3


class EngineUnavailable(RuntimeError):
    """The engine is not installed. The message says how to install it."""


class SceneSkipped(ValueError):
    """This seed has no scene that suits. It is left out, and counted or named."""


class NoFittingTarget(SceneSkipped):
    """A level holds nothing that the task can be done with, or this seed drew nothing."""


class EngineCrashed(RuntimeError):
    """The engine died or passed its deadline. The next ``reset`` starts a new one."""

    def __init__(self, stage: str, cause: str, log: str = "") -> None:
        # Passing every argument up lets the error cross a process boundary whole.
        super().__init__(stage, cause, log)
        self.stage = stage
        self.cause = cause
        self.log = log

    def __str__(self) -> str:
        log = self.log.strip() or "(empty)"
        return f"The engine failed during {self.stage}: {self.cause}\nEnd of its log:\n{log}"


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not 0 < value < math.inf:
            raise ValueError(f"{name} must be finite and above zero, not {value}.")
