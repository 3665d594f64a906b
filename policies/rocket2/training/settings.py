"""The settings of a run that learns from the teachers."""

from __future__ import annotations

from dataclasses import dataclass, replace

from envwrappers.runtime.identity import identity_of
from envwrappers.tasks import FIRST_EVALUATION_SEED, INTERACTION12
from policies.fast.precision import MixedPrecision
from policies.rocket2.settings import PRESETS, PointerSettings, Rocket2Settings
from policies.training import checks

GENERAL_ADVICE = "For small or paper, add --scenario LEVEL, or run: crossview train general"


@dataclass(frozen=True)
class TrainingSettings:
    """Training runs in rounds: each learns from the latest episodes while more are collected."""

    preset: str | None = None
    """The pointer to train, nano or dino. By default the checkpoint's own, or else nano."""
    checkpoint: str | None = None
    """Start from this one. With another preset, the layers that do not fit start from scratch."""
    elimination: bool = True
    """Let the pointer rule out cells that resemble the goal view's other objects."""
    cloning_trains_pointer: bool = False
    """Let the cloning loss, too, teach where to point."""
    tasks: tuple[str, ...] = INTERACTION12
    """The tasks to learn. One that is named twice gets twice the scenes."""
    varied: bool = False
    """Give each scene other textures, colours, light and field of view, for use in other games."""
    rounds: int = 11
    """How many rounds to run."""
    episodes_per_round: int = 960
    """New scenes in each round, shared among the tasks."""
    updates_per_round: int = 480
    """Gradient steps in each round."""
    teacher_rounds: int = 2
    """Rounds that the teachers play alone. After them the learner plays and they label."""
    glimpse_share: float = 0.5
    """Of the scenes, those seen for three steps only. Matching needs many scenes and few steps."""
    learner_share: float = 0.7
    """Of the other scenes, those that the learner plays, once the teachers' rounds are over."""
    teacher_stride: int = 1
    """Keep one step in this many of a teacher's play, which saves a backbone's time."""
    mirror_share: float = 0.5
    """Of the clips, those flipped left to right. A backbone's stored outputs cannot be."""
    replay_rounds: int = 10
    """Rounds of episodes to keep on disk and learn from, at 31 kB a frame, or 114 kB for dino."""
    images_per_update: int = 176
    """Frames and goal views in one gradient step."""
    learning_rate: float = 6e-3
    """The peak rate. It warms up, holds, and falls to zero."""
    decay_rounds: int = 4
    """The last rounds, over which the rate falls."""
    weight_decay: float = 0.05
    """Decay of the hidden matrices."""
    consistency_weight: float = 1.0
    """Weight of the cross-view consistency loss, against 1 for cloning."""
    visibility_weight: float = 0.5
    """Weight of the target visibility loss."""
    seed: int = 0
    """Fixes the first weights, the scenes and the batches."""
    precision: MixedPrecision = "float32"
    """bfloat16 is mixed precision, for a GPU. The weights stay in float32."""

    def __post_init__(self) -> None:
        if self.preset not in (None, "nano", "dino"):
            raise ValueError(f"This trains nano or dino, not {self.preset!r}. {GENERAL_ADVICE}")
        checks.require_counts(self, "rounds", "replay_rounds", "decay_rounds", "teacher_stride")
        checks.require_counts(self, "episodes_per_round", "updates_per_round", "images_per_update")
        checks.require_counts(self, "seed", "teacher_rounds", least=0)
        checks.require_positive(self, "learning_rate")
        checks.require_not_negative(self, "weight_decay", "consistency_weight", "visibility_weight")
        checks.require_shares(self, "glimpse_share", "learner_share", "mirror_share")
        if not (self.teacher_rounds or self.checkpoint):
            raise ValueError("teacher_rounds must be 1 or more, unless a checkpoint is given.")
        if not self.tasks or self.episodes_per_round < 2 * len(self.tasks):
            raise ValueError("Give at least one task, and two episodes a round for each.")
        if self.episodes_per_round > FIRST_EVALUATION_SEED:
            raise ValueError(f"episodes_per_round is at most {FIRST_EVALUATION_SEED:,}.")

    @property
    def teachers_episodes_name(self) -> str:
        """A name that changes with every setting on which the teachers' episodes depend."""
        scenes = (self.tasks, self.varied, self.episodes_per_round, self.glimpse_share, self.seed)
        return identity_of(self.preset or "nano", *scenes, self.teacher_stride)

    @property
    def network(self) -> Rocket2Settings:
        preset = PRESETS[self.preset or "nano"]
        assert isinstance(preset.vision, PointerSettings)
        vision = replace(
            preset.vision,
            elimination=self.elimination,
            cloning_trains_pointer=self.cloning_trains_pointer,
        )
        return replace(preset, vision=vision)
