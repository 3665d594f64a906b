"""What is kept of each of S-BC's episodes, for the report."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from benchmarks.core.episode import Episode
from benchmarks.evaluator import Event
from policies import SBCPolicy

#: The paper's colours for its two kinds of search (Figure 2), and greys for the others.
TRIGGER_COLOURS = {
    "divergence": "#d62728",
    "time": "#1f6fd0",
    "end": "#8a5cb8",
    "start": "#666666",
    "warmup": "#aaaaaa",
}


class Search(NamedTuple):
    """A search, with the row of the index that it found and the distance to it."""

    step: int
    trigger: str
    row: int
    distance: float


def take_notes(policy: SBCPolicy, events: Sequence[Event]) -> dict[str, Any]:
    trace = policy.trace
    followed = (x.distance if x.followed_distance is None else x.followed_distance for x in trace)
    return {
        "distances": [_rounded(distance) for distance in followed],
        "thresholds": [_rounded(step.threshold) for step in trace],
        "searches": [
            [number, step.trigger, int(step.row), _rounded(step.distance)]
            for number, step in enumerate(trace)
            if step.trigger
        ],
        "collected": [event["object"] for event in events if event.get("event") == "collected"],
    }


def searches_of(episode: Episode) -> list[Search]:
    return [Search(*search) for search in episode.notes.get("searches", ())]


def _rounded(distance: float) -> float:
    return float(f"{distance:.4g}")
