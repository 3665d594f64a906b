"""The sizes and choices that make one ROCKET-1 network."""

from __future__ import annotations

from dataclasses import dataclass

import pydantic

from policies.blocks.vit import HEAD_SIZE, ViTSize
from policies.checkpoints import MAX_LAYERS
from policies.sampling import check_not_negative


@pydantic.with_config(pydantic.ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Rocket1Settings:
    """The defaults are the released model.

    Attributes:
        memory_steps: how many steps each temporal layer looks back over.
        temperature: for sampling actions; 0 takes the likeliest.
        nucleus: each head draws from its likeliest classes that make up this probability.
    """

    backbone: ViTSize = ViTSize(768, 12, 3072)
    width: int = 1024
    heads: int = 8
    temporal_layers: int = 4
    memory_steps: int = 128
    temperature: float = 1.0
    nucleus: float = 0.85

    def __post_init__(self) -> None:
        if min(self.width, self.heads, self.temporal_layers, self.memory_steps) < 1:
            raise ValueError("width, heads, temporal_layers and memory_steps must be positive.")
        if max(self.temporal_layers, self.backbone.depth) > MAX_LAYERS:
            raise ValueError(f"A part of the network has at most {MAX_LAYERS} layers.")
        if self.width % self.heads:
            raise ValueError(f"A width of {self.width} cannot be split into {self.heads} heads.")
        if self.backbone.width < HEAD_SIZE or self.backbone.width % HEAD_SIZE:
            raise ValueError(f"The backbone's width must be a multiple of {HEAD_SIZE}.")
        check_not_negative("temperature", self.temperature)
        if not isinstance(self.nucleus, int | float) or not 0 < self.nucleus <= 1:
            raise ValueError(f"nucleus must be above 0 and at most 1, not {self.nucleus!r}.")
