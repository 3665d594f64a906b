"""The sizes and choices that make one ROCKET-1 network."""

from __future__ import annotations

from dataclasses import dataclass

import pydantic

from policies.blocks.vit import HEAD_SIZE, ViTSize
from policies.checkpoints import MAX_LAYERS
from policies.sampling import check_not_negative

CELL_PIXELS = 8


@pydantic.with_config(pydantic.ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class ConvolutionSize:
    """The small network's vision.

    Attributes:
        image_size: (width, height), in pixels.
        depth: residual convolutions over the cells.
    """

    image_size: tuple[int, int]
    channels: int = 32
    depth: int = 2

    def __post_init__(self) -> None:
        if self.channels < 2 or any(side < 1 or side % CELL_PIXELS for side in self.image_size):
            raise ValueError(f"Give 2 or more channels, and sides in whole cells of {CELL_PIXELS}.")


@pydantic.with_config(pydantic.ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Rocket1Settings:
    """The defaults are the released model.

    Attributes:
        memory_steps: how many steps each temporal layer looks back over.
        temperature: for sampling actions; 0 takes the likeliest.
        nucleus: each head draws from its likeliest classes that make up this probability.
    """

    backbone: ViTSize | ConvolutionSize = ViTSize(768, 12, 3072)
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
        size = self.backbone
        if isinstance(size, ViTSize) and (size.width < HEAD_SIZE or size.width % HEAD_SIZE):
            raise ValueError(f"The backbone's width must be a multiple of {HEAD_SIZE}.")
        check_not_negative("temperature", self.temperature)
        if not isinstance(self.nucleus, int | float) or not 0 < self.nucleus <= 1:
            raise ValueError(f"nucleus must be above 0 and at most 1, not {self.nucleus!r}.")


NANO = Rocket1Settings(
    ConvolutionSize((128, 72)),
    width=96,
    heads=4,
    temporal_layers=2,
    memory_steps=5,
    temperature=0.5,
    nucleus=1.0,
)
