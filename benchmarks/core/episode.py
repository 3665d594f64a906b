"""The record of a played episode."""

from __future__ import annotations

from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BeforeValidator

# A journal holds bytes as base64.
_StoredBytes = Annotated[
    bytes, BeforeValidator(lambda value: b64decode(value) if isinstance(value, str) else value)
]


@dataclass(frozen=True)
class Episode:
    """How an episode ended.

    Attributes:
        success: ``None`` where nothing judges, and in an episode that ``is_lost``.
        failure: the judge's reason, if it failed.
        reward: the return, which is the sum of the steps' rewards.
        seconds: spent in the agent and the environment's steps.
        crashes: the messages of the attempts that the engine lost.
        score: the last ``info["score"]``, from a judge that grades.
        tags: a few words on its scene, such as the ``map`` and the ``interaction``.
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
    clip: _StoredBytes | None = field(default=None, repr=False)
    tags: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_lost(self) -> bool:
        """Whether the engine crashed on every attempt."""
        return self.success is None and not self.steps and not self.is_skipped

    @property
    def is_skipped(self) -> bool:
        """Whether its scene did not suit its trial. Only a journal holds such episodes."""
        return "skipped" in self.tags

    @property
    def outcome(self) -> str:
        """How it went, in a few words."""
        if self.score is not None:
            return f"score {self.score:.2f}"
        if self.success is None:
            return f"not judged, return {self.reward:g}"
        return (self.failure or "success").replace("_", " ")

    def to_dict(self) -> dict[str, Any]:
        """Return all but the notes and the clip, which are bulky, as JSON data."""
        return {name: value for name, value in vars(self).items() if name not in ("notes", "clip")}
