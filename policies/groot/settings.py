"""The sizes and choices that make one GROOT network."""

from __future__ import annotations

from dataclasses import dataclass

import pydantic

from policies.blocks.vit import HEAD_SIZE, SIDE_PIXELS, ViTSize
from policies.checkpoints import MAX_LAYERS, MAX_SIZE
from policies.rocket1.settings import ConvolutionSize
from policies.sampling import check_not_negative

FUSER_HEADS = 8  # MineStudio has no setting for it.


@pydantic.with_config(pydantic.ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class GrootSettings:
    """The defaults are MineStudio's release.

    Attributes:
        patch_pixels: the side of the ViT's patches.
        frame_layers, video_layers: of the reference's encoder, within and across its frames.
        reference_frames: how many of a video's first frames are read.
        memory_steps: how many steps each temporal layer looks back over.
        temperature: divides the action logits; 0 takes the likeliest action.
    """

    backbone: ViTSize | ConvolutionSize = ViTSize(768, 12, 3072)
    patch_pixels: int = 32
    width: int = 1024
    frame_layers: int = 2
    video_layers: int = 4
    video_heads: int = 8
    reference_frames: int = 128
    fuser_layers: int = 2
    heads: int = 8
    temporal_layers: int = 4
    memory_steps: int = 128
    temperature: float = 1.0

    def __post_init__(self) -> None:
        counts = "width", "video_heads", "reference_frames", "heads", "temporal_layers"
        for name in (*counts, "memory_steps"):
            if type(value := getattr(self, name)) is not int or not 1 <= value <= MAX_SIZE:
                raise ValueError(f"{name} is a whole number from 1 to {MAX_SIZE:,}, not {value!r}.")
        layers = self.frame_layers, self.video_layers, self.fuser_layers, self.temporal_layers
        if max(*layers, self.backbone.depth) > MAX_LAYERS:
            raise ValueError(f"A part of the network has at most {MAX_LAYERS} layers.")
        for heads in (self.heads, self.video_heads, FUSER_HEADS):
            if self.width % heads:
                raise ValueError(f"A width of {self.width} cannot be split into {heads} heads.")
        size = self.backbone
        if isinstance(size, ViTSize) and (size.width < HEAD_SIZE or size.width % HEAD_SIZE):
            raise ValueError(f"The backbone's width must be a multiple of {HEAD_SIZE}.")
        if not 1 <= self.patch_pixels <= SIDE_PIXELS:
            raise ValueError(f"patch_pixels is from 1 to {SIDE_PIXELS}.")
        check_not_negative("temperature", self.temperature)


SMALL = GrootSettings(
    ConvolutionSize((128, 72)),
    width=96,
    video_layers=1,
    video_heads=4,
    reference_frames=300,
    heads=4,
    temporal_layers=2,
    memory_steps=3,
    temperature=0.5,
)
