"""Keeps a forked process away from the engine that its parent started."""

from __future__ import annotations

import os
from typing import Any, Generic, TypeVar

import gymnasium as gym

Engine = TypeVar("Engine")


class PerProcess(Generic[Engine]):
    """An attribute that is ``None`` in any process but the one that set it.

    A fork copies the sockets to a running engine, so a step or a ``close`` in the child would
    reach the parent's game. Held in this attribute, the child finds no engine, and starts its own.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._key = f"{name}_and_pid"

    def __get__(self, holder: Any, owner: type | None = None) -> Engine | None:
        engine, pid = getattr(holder, self._key, (None, None))
        return engine if pid == os.getpid() else None

    def __set__(self, holder: Any, engine: Engine | None) -> None:
        setattr(holder, self._key, (engine, os.getpid()))


def require_own(engine: object | None) -> None:
    """Refuse to go on with an episode whose engine is not this process's."""
    if engine is None:
        raise gym.error.ResetNeeded(
            "This episode belongs to another process, from which this one was forked. "
            "Call reset() here first."
        )
