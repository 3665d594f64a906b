"""The settings that BC and GAIL share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from policies.training.learner import TrainingPrecision

NullActions = Literal["auto", "keep", "skip"]

_TUNED_WIDTH = 128


@dataclass(frozen=True)
class TuningSettings:
    """Which VPT learns, and from which steps."""

    base: str | Path = "vpt-nano"
    """The VPT to start from: a shipped name, a .weights file, a folder or a hub id."""
    limit: int | None = None
    """Use only this many demonstrations, the first by name."""
    null_actions: NullActions = "auto"
    """Steps that do nothing. auto skips them in BASALT's recordings, as VPT does, not in ours."""
    seed: int = 0
    """Fixes every random choice."""
    precision: TrainingPrecision = "float32"
    """bfloat16 is mixed precision, for a GPU. The weights stay in float32."""

    def __post_init__(self) -> None:
        if self.null_actions not in (choices := get_args(NullActions)):
            raise ValueError(f"null_actions is one of {choices}, not {self.null_actions!r}.")
        self._require_counts("seed", least=0)
        if self.limit is not None:
            self._require_counts("limit")

    def _require_counts(self, *names: str, least: int = 1) -> None:
        for name in names:
            if type(value := getattr(self, name)) is not int or value < least:
                raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}.")

    def _require_positive(self, *names: str) -> None:
        for name in names:
            if not 0 < (value := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} must be above zero, not {value}.")

    def _require_fractions(self, *names: str) -> None:
        for name in names:
            if not 0 <= (value := getattr(self, name)) < 1:
                raise ValueError(f"{name} must be at least 0 and below 1, not {value}.")


def rate_at_width(learning_rate: float, width: int) -> float:
    """Slow a rate that suits ``vpt-nano`` for a wider network, whose units sum more changes.

    >>> rate_at_width(0.001, 1024)
    0.000125
    """
    return learning_rate * min(1, _TUNED_WIDTH / width)
