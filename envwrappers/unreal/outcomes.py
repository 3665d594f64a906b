"""What a step's report means for the episode."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

#: Nothing wins these. Track has a reward.
UNJUDGED_TASKS = ("Agent", "Track")

_ENDS_ONLY_BY_SUCCESS = ("Rescue", "Rendezvous")
_FAILURES = {"Navigation": "fell", "Track": "lost_target"}


def zoo_outcome(report: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a ``Frame`` that UnrealZoo's one ``done`` flag stands for."""
    terminated = report["terminated"]
    success = terminated and (report["success"] or report["task"] in _ENDS_ONLY_BY_SUCCESS)
    lost = terminated and not success
    return {
        "terminated": terminated,
        "truncated": report["truncated"],
        "success": success,
        "failure": _FAILURES.get(report["task"], "ended") if lost else None,
    }


class RescueJudge:
    """ATEC's rules for one episode.

    Attributes:
        score: 1 for a delivery, else 0.5 once the victim has been picked up, else 0.
    """

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self.score = 0.0

    def outcome(self, report: Mapping[str, Any], dropped: bool, elapsed_s: float) -> dict[str, Any]:
        """Return the fields of a ``Frame``. ATEC calls a drop truncation, but it is final."""
        delivered = report["terminated"]
        self.score = 1.0 if delivered else 0.5 if report["carrying"] else self.score
        return {
            "terminated": delivered or dropped,
            "truncated": report["truncated"] or elapsed_s > self._timeout_s,
            "success": delivered,
            "failure": "dropped" if dropped and not delivered else None,
        }
