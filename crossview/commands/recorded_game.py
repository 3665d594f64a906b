"""The flags that choose a game, where the default is the one that a folder was recorded in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.core.settings import parse_options
from crossview.playing import Game
from envwrappers.base import DEFAULT_RESOLUTION, checked_resolution
from envwrappers.demos import Demo
from envwrappers.tasks import TASK_OPTIONS


@dataclass(frozen=True)
class RecordedGame:
    env: str | None = None
    """The engine. By default, the one that the recordings name."""
    task: str | None = None
    """The task. By default, the one that the recordings name."""
    resolution: tuple[int, int] | None = None
    """Width and height of the frames. By default, those of the recordings."""
    env_options: tuple[str, ...] = ()
    """More options for the engine, each NAME=VALUE. None is taken from the recordings."""

    def of(self, demos: Sequence[Demo]) -> Game:
        """Fill in what the flags leave out. Options may name programs, so no folder sets them."""
        if (env := self.env or _agreed(demos, "engine", "--env")) is None:
            raise ValueError("The recordings do not name their game. Give --env and --task.")
        chosen_by_option = parse_options(self.env_options).keys() & set(TASK_OPTIONS)
        task = self.task or (None if chosen_by_option else _agreed(demos, "task", "--task"))
        size = self.resolution or _agreed(demos, "resolution", "--resolution") or DEFAULT_RESOLUTION
        return Game(
            str(env), task and str(task), checked_resolution(size), env_options=self.env_options
        )


def _agreed(demos: Sequence[Demo], key: str, flag: str) -> Any:
    named = {str(value): value for demo in demos if (value := demo.metadata.get(key)) is not None}
    if len(named) > 1:
        choices = ", ".join(sorted(named))
        raise ValueError(f"The recordings differ in their {key} ({choices}). Choose with {flag}.")
    return next(iter(named.values()), None)
