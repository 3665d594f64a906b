"""What is played in each engine. Minecraft's figures are those of the S-BC paper's section 4."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from envwrappers import IMITATION5
from envwrappers.base import DEFAULT_RESOLUTION
from envwrappers.minedojo import SBC_TASKS

CAVE_TASK = "find_cave"
#: One seed gives these the same scene in Doom.
SWAP_TASKS = {"harvest_log": "Log", "harvest_seed": "Seeds"}
#: The task that a shipped encoder never saw.
HELD_OUT_TASKS = {"vpt-nano": "combat_spider"}
FIND_CAVE_WORLDS = 20


@dataclass(frozen=True)
class Budget:
    """The size of a run. ``gail_steps`` of ``None`` leaves GAIL its own default."""

    episodes: int
    demo_counts: tuple[int, ...]
    gail_steps: int | None = None


@dataclass(frozen=True)
class Protocol:
    """How the comparison treats an engine.

    Attributes:
        usual, full: the budgets without and with ``--full``.
        bc_options, gail_options: in place of the methods' defaults.
    """

    game: str
    caveat: str
    tasks: tuple[str, ...]
    usual: Budget
    full: Budget
    resolution: tuple[int, int] = DEFAULT_RESOLUTION
    workers: int = 1
    bc_options: Mapping[str, Any] = field(default_factory=dict)
    gail_options: Mapping[str, Any] = field(default_factory=dict)


_APPENDIX_D_COUNTS = (10, 25, 50, 100)


def _minecraft(caveat: str, tasks: tuple[str, ...], episodes: int) -> Protocol:
    return Protocol(
        "Minecraft",
        caveat,
        tasks,
        Budget(episodes, (100,)),
        Budget(episodes, _APPENDIX_D_COUNTS),
        bc_options={"epochs": 2},
        gail_options={"envs": 1, "rollout_steps": 512},  # Each game takes gigabytes.
    )


PROTOCOLS = {
    "doom": Protocol(
        "Doom",
        "These are Doom counterparts of the S-BC paper's tasks, run in ViZDoom. Their scores do "
        "not compare with the paper's Minecraft scores.",
        IMITATION5,
        Budget(episodes=5, demo_counts=(10,), gail_steps=4096),
        Budget(episodes=50, demo_counts=_APPENDIX_D_COUNTS),
        resolution=(256, 144),
        workers=2,
    ),
    "minedojo": _minecraft(
        "This is the S-BC paper's MineDojo protocol, with fast resets, which cannot be repeated. "
        "The paper names no biome or equipment, so the combat variants are crossview's choice.",
        tuple(SBC_TASKS),
        episodes=100,
    ),
    "minerl": _minecraft(
        "This is the S-BC paper's FindCave protocol: ESC is disabled, and a classifier must see a "
        "cave in more than 100 frames in a row. The authors picked worlds with caves, which they "
        "do not list, and checked the classifier's verdicts by hand.",
        (CAVE_TASK,),
        episodes=FIND_CAVE_WORLDS * 10 * 3,  # Ten episodes in each world, in each of three runs.
    ),
}
