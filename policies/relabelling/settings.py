"""The settings that decide what a relabelled clip holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

from policies.prompting.segmenter import SEGMENTER_HUB_ID

SamSize = Literal[256, 512, 768, 1024]

#: A minute of play. A clip's frames are held in memory while it is tracked.
MAX_CLIP_STEPS = 1200


@dataclass(frozen=True)
class RelabelSettings:
    """The paper gives no value for the clip's length or the approach's distance."""

    max_steps: int = 128
    """The longest clip. One also starts after the event before it."""
    min_steps: int = 4
    """Shorter clips are left out."""
    approach_blocks: float = 8.0
    """A walk that ends this far from where its clip starts is an approach; inf finds none."""
    lead_steps: int = 0
    """Prompt this many steps earlier, for recordings whose counters trail the picture."""
    stride: int = 3
    """Track every Nth frame. The others are kept, without a mask."""
    sam: str = SEGMENTER_HUB_ID
    """SAM 2's hub id or folder."""
    sam_size: SamSize = 512
    """The side of the square that SAM 2 sees, in pixels. It was trained at 1024."""

    def __post_init__(self) -> None:
        if not 1 <= self.min_steps <= self.max_steps <= MAX_CLIP_STEPS:
            raise ValueError(
                f"min_steps and max_steps must be in order, from 1 to {MAX_CLIP_STEPS:,}, "
                f"not {self.min_steps} and {self.max_steps}."
            )
        for name in ("approach_blocks", "stride"):
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be above zero, not {getattr(self, name)}.")
        if not 0 <= self.lead_steps < self.min_steps:
            raise ValueError(
                f"lead_steps must be zero or more and below min_steps ({self.min_steps}), "
                f"not {self.lead_steps}."
            )
        if self.sam_size not in get_args(SamSize):
            raise ValueError(f"sam_size is one of {get_args(SamSize)}, not {self.sam_size}.")
