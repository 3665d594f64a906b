"""The S-BC paper's six tasks (its section 4.1 and appendices A.2 and B.1), and any other id."""

from __future__ import annotations

from dataclasses import dataclass

_SBC_STEP_LIMIT = 1200
_PLAYTHROUGH_STEP_LIMIT = 115_200  # MineDojo declares it, and fails to apply it.


@dataclass(frozen=True)
class Task:
    """A MineDojo id and how to run it. The defaults are MineDojo's.

    Attributes:
        teleport_range: how far a fast reset may move the player along x and z, in blocks.
        prompt: the task's text, in place of MineDojo's own.
    """

    id: str
    teleport_range: int = 200
    step_limit: int | None = None
    prompt: str | None = None


def _combat(mob: str) -> Task:
    # The paper names no biome or equipment, so this one of the 27 variants is our choice.
    return Task(f"combat_{mob}_plains_leather_armors_diamond_sword_shield", 2000, _SBC_STEP_LIMIT)


SBC_TASKS = {
    "combat_spider": _combat("spider"),
    "combat_zombie": _combat("zombie"),
    "harvest_log": Task("harvest_1_log", 5000, _SBC_STEP_LIMIT),
    "harvest_seed": Task("harvest_1_wheat_seeds", 5000, _SBC_STEP_LIMIT),
    "find_ocean": Task("creative:2", 5000, _SBC_STEP_LIMIT),
    # This is creative:1558, which the PyPI release lacks. Creative ids differ only in their text.
    "dig_hole": Task("creative", 5000, _SBC_STEP_LIMIT, prompt="Dig a hole in the ground."),
}


def find_task(name: str) -> Task:
    """Return one of the six, or take the name for an id, which only MineDojo can check."""
    if not (isinstance(name, str) and name):
        raise ValueError(f"task is a MineDojo id or one of {', '.join(SBC_TASKS)}, not {name!r}.")
    step_limit = _PLAYTHROUGH_STEP_LIMIT if name == "playthrough" else None
    return SBC_TASKS.get(name, Task(name, step_limit=step_limit))
