"""The record of a played episode."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Episode:
    """How an episode ended.

    Attributes:
        success: ``None`` when the engine crashed on every attempt, so nothing was judged.
        failure: the judge's reason, if it failed.
        seconds: spent in the agent and the environment's steps.
        crashes: the messages of the attempts that the engine lost.
        score: the last ``info["score"]``, from a judge that grades.
        notes: what the trial's ``take_notes`` gave.
        clip: an animated WebP.
    """

    condition: str
    task: str
    seed: int
    success: bool | None = None
    failure: str | None = None
    steps: int = 0
    reward: float = 0.0
    seconds: float = 0.0
    crashes: tuple[str, ...] = ()
    score: float | None = None
    notes: Mapping[str, Any] = field(default_factory=dict, repr=False)
    clip: bytes | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return all but the notes and the clip, which are bulky, as JSON data."""
        return {name: value for name, value in vars(self).items() if name not in ("notes", "clip")}
