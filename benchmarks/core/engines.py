"""What the benchmarks know of our own engines. Any other engine plays with the defaults."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from benchmarks.core.mask_only import DOOM_BODY, MINETEST_BODY, Body
from envwrappers.base import DEFAULT_RESOLUTION


@dataclass(frozen=True)
class EngineProfile:
    """How the benchmarks treat an engine.

    Attributes:
        goals: where they come from: with the task, from its text prompt, or only from the user.
        body: for the mask-only script, which is left out without one.
        blind_resolution: for agents that see no frame, where a smaller one is quicker and the
            scene plays the same.
    """

    game: str
    goals: Literal["task", "prompt", "user"] = "task"
    body: Body | None = None
    workers: int = 1
    blind_resolution: tuple[int, int] = DEFAULT_RESOLUTION


_PROFILES = {
    "doom": EngineProfile("Doom", body=DOOM_BODY, workers=2, blind_resolution=(256, 144)),
    "minetest": EngineProfile("Minetest", body=MINETEST_BODY),
    "minestudio": EngineProfile("Minecraft", "prompt"),
    "minedojo": EngineProfile("Minecraft", "user"),
    "minerl": EngineProfile("Minecraft", "user"),
    "dmlab": EngineProfile("DeepMind Lab", "user"),
    "unreal": EngineProfile("Unreal", "user"),
}


def profile_of(engine: str) -> EngineProfile:
    return _PROFILES.get(engine) or EngineProfile(engine)
