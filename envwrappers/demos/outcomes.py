"""How a recording ended, from its metadata."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from envwrappers.tasks import IMITATION5, INTERACTION12

NOT_JUDGED = "not judged"

# Recordings from before checksums say ``success: false`` even where nothing judged. These are the
# tasks that had a judge then, in each engine where some had none.
_ONCE_JUDGED = {
    "CrossView-Doom-v0": "|".join((*INTERACTION12, *IMITATION5, "combat_beast", "hunt_animal")),
    "CrossView-MineStudio-v0": ".+",
    "CrossView-MineRL-v0": "(?i).*(treechop|obtain|navigate).*",
    "CrossView-MineDojo-v0": "(?!creative|open-ended|find_ocean|dig_hole).*",
    "CrossView-DMLab-v0": "(?!)",
    "CrossView-Desktop-v0": "(?!)",
}


def success_in(metadata: Mapping[str, Any]) -> bool | None:
    success = metadata.get("success")
    if success is False and "checksums" not in metadata:
        judged_tasks = _ONCE_JUDGED.get(str(metadata.get("engine")), ".*")
        return False if re.fullmatch(judged_tasks, str(metadata.get("task") or "")) else None
    return success


def outcome_in(metadata: Mapping[str, Any]) -> str:
    if not metadata:
        return "not recorded"
    if success := success_in(metadata):
        return "success"
    if not (metadata.get("complete") or metadata.get("failure")):
        return "cut short"
    return NOT_JUDGED if success is None else str(metadata.get("failure") or "ended")
