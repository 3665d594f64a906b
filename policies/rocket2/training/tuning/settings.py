"""The settings of a fine-tuning on a level."""

from __future__ import annotations

from dataclasses import dataclass

from policies.fast.precision import MixedPrecision
from policies.training import checks

REHEARSED_WORLDS = ("maps", "maps", "maps", "rooms", "twelve", "twelve", "invented")


@dataclass(frozen=True)
class TuningSettings:
    """The fusion learns to point in the level. The memory and the heads may then learn to act."""

    checkpoint: str = "small"
    """Start from this one, and keep its skills: a shipped name, a path or a hub id."""
    pointing_rounds: int = 9
    """Rounds that train the fusion, on pairs of views."""
    acting_rounds: int = 0
    """Rounds after those, which train the memory and the heads. They cost some old skill."""
    updates_per_round: int = 110
    """Gradient steps in each round."""
    scenes: int = 60
    """A pointing round's new scenes, one in five of them whole. An acting one has half, whole."""
    learner_share: float = 0.35
    """Of the whole episodes, those that the learner plays while the teacher labels (DAgger)."""
    rehearsal: tuple[str, ...] = REHEARSED_WORLDS
    """The kinds of old world, as in train general. Each gives a few scenes in every round."""
    rehearsal_weight: float = 2.0
    """Weight of acting and pointing there as the checkpoint did. With 0, nothing is rehearsed."""
    learning_rate: float = 5e-4
    """The peak rate in each kind of round. Higher ones drift further in the old worlds."""
    seed: int = 0
    """Fixes the scenes and the batches."""
    precision: MixedPrecision = "float32"
    """bfloat16 is mixed precision, for a GPU or a CPU that has it. The weights stay in float32."""

    def __post_init__(self) -> None:
        checks.require_counts(self, "pointing_rounds", "acting_rounds", "seed", least=0)
        checks.require_counts(self, "updates_per_round", "scenes")
        checks.require_shares(self, "learner_share")
        checks.require_positive(self, "learning_rate")
        checks.require_not_negative(self, "rehearsal_weight")
        if not self.pointing_rounds + self.acting_rounds:
            raise ValueError("pointing_rounds and acting_rounds cannot both be 0.")

    @property
    def old_worlds(self) -> tuple[str, ...]:
        return self.rehearsal if self.rehearsal_weight else ()
