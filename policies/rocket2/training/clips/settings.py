"""The settings of a run on clips, and the recipes that supply their defaults."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields, replace

from policies.fast.precision import MixedPrecision
from policies.relabelling.settings import MAX_CLIP_STEPS
from policies.rocket2.network import Rocket2Network
from policies.rocket2.settings import PRESETS, FusionSettings, Rocket2Settings
from policies.rocket2.training.start import MASK_BACKBONE, VIEW_BACKBONE, starting_network
from policies.training import checks


@dataclass(frozen=True)
class Recipe:
    """How a network learns. ``ClipSettings`` describes the entries that a user can change.

    Attributes:
        loss_scale: multiplies the whole loss, which decides how often the gradient is clipped.
        decay_share: of the run, at its end, over which the rate falls to zero.
        fusion_dropout: in the layers that fuse the two views.
        hidden_action_share: of steps, which are not told the previous action.
        no_goal_share: of clips, which get no goal, as guidance needs.
    """

    learning_rate: float
    warm_up_updates: int
    weight_decay: float
    clips_per_update: int
    clips_per_pass: int
    clip_steps: int
    window_steps: int
    consistency_weight: float
    visibility_weight: float
    precision: MixedPrecision
    loss_scale: float = 1.0
    decay_share: float = 0.0
    fusion_dropout: float = 0.0
    hidden_action_share: float = 0.0
    no_goal_share: float = 0.0

    def rate(self, update: int, updates: int) -> float:
        warming = (update + 1) / max(self.warm_up_updates, 1)
        decaying = (updates - update) / max(self.decay_share * updates, 1)
        return self.learning_rate * min(warming, 1, decaying)


#: The release's training configuration. It weighs cloning and visibility by 0.01, and the point
#: and the box by 0.1, with 4 windows on each of 8 GPUs.
PUBLISHED = Recipe(
    learning_rate=4e-5,
    warm_up_updates=2000,
    weight_decay=1e-3,
    clips_per_update=32,
    clips_per_pass=4,
    clip_steps=MAX_CLIP_STEPS,
    window_steps=128,
    consistency_weight=10.0,
    visibility_weight=1.0,
    precision="bfloat16",
    loss_scale=0.01,
    fusion_dropout=0.1,
    hidden_action_share=0.75,
)
SMALL = Recipe(
    learning_rate=2e-3,
    warm_up_updates=40,
    weight_decay=0.01,
    clips_per_update=16,
    clips_per_pass=16,
    clip_steps=9,
    window_steps=128,
    consistency_weight=1.0,
    visibility_weight=0.5,
    precision="float32",
    decay_share=0.35,
    no_goal_share=0.03,
)
_SMALL_FINE_TUNING_RATE = 2e-4


@dataclass(frozen=True)
class ClipSettings:
    """A setting left at None comes from the network's recipe, which for paper is the published."""

    preset: str | None = None
    """The network to train from scratch, such as paper. Without it or a checkpoint, nano."""
    checkpoint: str | None = None
    """Start from this one: a shipped name, a path or a hub id."""
    view_backbone: str = VIEW_BACKBONE
    """For paper from scratch, the frozen ViT in timm's layout: a hub id, a folder or random."""
    mask_backbone: str = MASK_BACKBONE
    """Likewise, what the mask's ViT starts from."""
    rounds: int = 10
    """How many rounds to run. Each ends with an evaluation and a checkpoint."""
    updates_per_round: int = 500
    """Gradient steps in each round."""
    held_out_share: float = 0.1
    """The share of the recordings whose clips are kept back, for evaluation."""
    learning_rate: float | None = None
    """AdamW's peak rate."""
    warm_up_updates: int | None = None
    """Gradient steps over which the rate rises."""
    weight_decay: float | None = None
    """AdamW's decay."""
    clips_per_update: int | None = None
    """Clips in one gradient step."""
    clips_per_pass: int | None = None
    """How many of them run at once. Fewer take less memory."""
    clip_steps: int | None = None
    """The most steps taken from a clip at a time."""
    window_steps: int | None = None
    """Steps that run at once. The memory passes to the next window, and the gradient does not."""
    consistency_weight: float | None = None
    """Weight of the cross-view consistency loss, against 1 for cloning."""
    visibility_weight: float | None = None
    """Weight of the target visibility loss."""
    precision: MixedPrecision | None = None
    """bfloat16 is slow on CPUs that lack it. The weights stay in float32."""
    seed: int = 0
    """Fixes the first weights, the held-out recordings and the batches."""

    def __post_init__(self) -> None:
        if self.preset is not None and self.checkpoint is not None:
            raise ValueError("A checkpoint brings its own network, so leave out the preset.")
        if self.preset is not None and self.preset not in PRESETS:
            raise ValueError(f"Unknown preset {self.preset!r}; choose from {', '.join(PRESETS)}.")
        for name in ("view_backbone", "mask_backbone"):
            preset = PRESETS.get(self.preset or "nano")
            is_fusion = preset and _is_full_size(preset)
            if getattr(self, name) != getattr(ClipSettings, name) and not is_fusion:
                raise ValueError(f"{name} is only for the paper preset, trained from scratch.")
        checks.require_counts(self, "rounds", "updates_per_round", "clip_steps", "window_steps")
        checks.require_counts(self, "clips_per_update", "clips_per_pass")
        checks.require_counts(self, "warm_up_updates", "seed", least=0)
        checks.require_positive(self, "learning_rate")
        checks.require_not_negative(self, "weight_decay", "consistency_weight", "visibility_weight")
        checks.require_below_one(self, "held_out_share")

    def starting_network(self) -> Rocket2Network:
        backbones = self.view_backbone, self.mask_backbone
        return starting_network(self.checkpoint, self.preset or "nano", self.seed, *backbones)

    def recipe_for(self, network: Rocket2Settings) -> Recipe:
        recipe = PUBLISHED if _is_full_size(network) else SMALL
        if recipe is SMALL and self.checkpoint is not None:
            recipe = replace(recipe, learning_rate=_SMALL_FINE_TUNING_RATE)
        chosen = {name: value for name, value in asdict(self).items() if value is not None}
        return replace(
            recipe, **{x.name: chosen[x.name] for x in fields(recipe) if x.name in chosen}
        )


def _is_full_size(network: Rocket2Settings) -> bool:
    return isinstance(network.vision, FusionSettings) and network.vision.backbone is None
