"""Finds the engines and registers their Gymnasium ids, without importing any of them.

One of ours is a subpackage with an ``engine.toml``. An outside one is an entry point in the
group ``crossview.engines``, named by its id.
"""

from __future__ import annotations

import functools
import re
import tomllib
import warnings
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from envwrappers.base import CrossViewEnv

ENTRY_POINT_GROUP = "crossview.engines"


@dataclass(frozen=True)
class EngineEntry:
    """A Gymnasium id, and its adapter as ``"module:Class"``."""

    id: str
    adapter: str

    @property
    def name(self) -> str:
        """The short name that commands take: ``minerl`` for ``CrossView-MineRL-v0``."""
        return re.sub(r"^CrossView-|-v\d+$", "", self.id).lower()

    def load(self) -> type[CrossViewEnv]:
        return load_env_creator(self.adapter)  # type: ignore[return-value]


@functools.cache
def engines() -> dict[str, EngineEntry]:
    """Return every engine by its short name."""
    files = sorted(Path(__file__).parent.glob("*/engine.toml"))
    ours = [EngineEntry(**tomllib.loads(file.read_text("utf-8"))) for file in files]
    points = metadata.entry_points(group=ENTRY_POINT_GROUP)
    found: dict[str, EngineEntry] = {}
    for entry in (*ours, *(EngineEntry(point.name, point.value) for point in points)):
        # A second version, such as Quake-v1, goes by its whole id.
        found.setdefault(entry.id.lower() if entry.name in found else entry.name, entry)
    return found


def find_engine(name: str) -> EngineEntry:
    """Return the engine with this short name or id, in any case."""
    for entry in engines().values():
        if name.lower() in (entry.name, entry.id.lower()):
            return entry
    raise ValueError(f"Unknown engine {name!r}; choose from {', '.join(engines())}.")


def register_ids() -> None:
    for entry in engines().values():
        try:
            # Gymnasium's passive checker breaks for good if the engine dies in its first two calls.
            gym.register(entry.id, entry_point=entry.adapter, disable_env_checker=True)
        except gym.error.Error as error:  # One package's mistake must not break the other engines.
            warnings.warn(f"Cannot register {entry.adapter}: {error}", stacklevel=2)
