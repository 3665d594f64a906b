"""The settings of a BC run. ``docs/results.md`` shows how the defaults were chosen."""

from __future__ import annotations

from dataclasses import dataclass

from policies.training import checks
from policies.tuning.settings import ImitatorSettings


@dataclass(frozen=True)
class BCSettings(ImitatorSettings):
    """Fine-tunes the whole network to predict the demonstrations' actions."""

    epochs: int | None = None
    """Passes over the demonstrations: by default 4, or up to 32 for few. The paper takes 2."""
    lanes: int = 16
    """Demonstrations, or stretches of a few, that a batch reads side by side with memory."""
    chunk_steps: int = 4
    """Steps that a batch takes from each lane. Memory reaches further back, gradients do not."""
    learning_rate: float = 1e-3
    """The peak rate at vpt-nano's width, slowed in proportion for wider networks."""
    weight_decay: float = 0.04
    """Decay of the matrices."""
    updates_per_round: int = 200
    """Gradient steps between saves."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.require_counts(self, "epochs", "lanes", "chunk_steps", "updates_per_round")
        checks.require_positive(self, "learning_rate")
        checks.require_below_one(self, "weight_decay")
