"""The settings of a stage that streams its scenes."""

from __future__ import annotations

from dataclasses import dataclass

from policies.rocket2.training.general.settings import LearningSettings
from policies.training import checks

#: An episode is cut off after so many.
MAX_STEPS = 128
_LEAST_PICTURES = 8 * MAX_STEPS


@dataclass(frozen=True)
class StreamingSettings(LearningSettings):
    """Workers play all the time, and each update learns from the latest of their scenes."""

    minutes: float = 20.0
    """How long to learn. The rate falls to zero as they end."""
    decay_share: float = 0.7
    """The last share of the updates, over which the rate falls."""
    updates_per_round: int = 200
    """Gradient steps between two saves."""
    pictures: int = 200_000
    """How many are kept on the device. Each takes 250 kB."""
    tours_per_episode: int = 6
    """Scenes that are only photographed, for each that the learner plays."""
    unaided_share: float = 0.2
    """Share of the episodes with no handover. They teach it what to do when it is lost."""
    scenes_per_update: int = 64
    """Scenes whose pictures are paired."""
    frames_per_update: int = 640
    """Steps of episodes, which train the whole network."""
    episode_weight: float = 3.0
    """Weight of their three losses, against 1 for cloning from a pair."""

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.require_positive(self, "minutes", "episode_weight")
        checks.require_shares(self, "decay_share", "unaided_share")
        checks.require_counts(self, "updates_per_round", "scenes_per_update", "frames_per_update")
        checks.require_counts(self, "tours_per_episode")
        checks.require_counts(self, "pictures", least=_LEAST_PICTURES)
