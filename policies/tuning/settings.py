"""The settings that BC and GAIL share."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from policies.fast.precision import MixedPrecision
from policies.selection import Reason, checked_keep
from policies.training import checks

NullActions = Literal["auto", "keep", "skip"]

_TUNED_WIDTH = 128


@dataclass(frozen=True)
class ImitatorSettings:
    """Which VPT learns, and from which steps."""

    base: str | Path = "vpt-nano"
    """The VPT to start from: a shipped name, a .weights file, a folder or a hub id."""
    limit: int | None = None
    """Use only this many demonstrations, the first by name."""
    null_actions: NullActions = "auto"
    """Steps that do nothing. auto skips them in BASALT's recordings, as VPT does, not in ours."""
    seed: int = 0
    """Fixes every random choice."""
    precision: MixedPrecision = "float32"
    """bfloat16 is mixed precision, for a GPU. The weights stay in float32."""
    keep: tuple[Reason, ...] = field(default=(), kw_only=True)
    """Also learn from recordings on evaluation seeds, that failed, or that were cut short."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "keep", checked_keep(self.keep))
        if self.null_actions not in (choices := get_args(NullActions)):
            raise ValueError(f"null_actions is one of {choices}, not {self.null_actions!r}.")
        checks.require_counts(self, "seed", least=0)
        checks.require_counts(self, "limit")


def rate_at_width(learning_rate: float, width: int) -> float:
    """Slow a rate that suits ``vpt-nano`` for a wider network, whose units sum more changes.

    >>> rate_at_width(0.001, 1024)
    0.000125
    """
    return learning_rate * min(1, _TUNED_WIDTH / width)
