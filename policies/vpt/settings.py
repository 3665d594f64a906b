"""The sizes and choices that make one VPT network."""

from __future__ import annotations

import math
from dataclasses import dataclass

import pydantic

from policies.checkpoints import MAX_LAYERS

MAX_IMAGE_SIDE_PIXELS = 4096


@pydantic.with_config(pydantic.ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class VPTSettings:
    """The defaults are the released 1x model.

    Attributes:
        channels: of each convolutional stack. A stack halves the image.
        width: the length of the latent.
        window: how many frames each temporal layer sees, the current one included.
        image_size: (width, height) that frames are stretched to.
        antialias: average pixels when shrinking. The released models do not.
        temperature: divides the action logits; 0 takes the likeliest action.
    """

    channels: tuple[int, ...] = (64, 128, 128)
    width: int = 1024
    heads: int = 8
    layers: int = 4
    window: int = 128
    image_size: tuple[int, int] = (128, 128)
    antialias: bool = False
    temperature: float = 1.0

    def __post_init__(self) -> None:
        if min(self.width, self.heads, self.layers, self.window, min(self.channels, default=0)) < 1:
            raise ValueError("channels, width, heads, layers and window must be positive.")
        if max(self.layers, len(self.channels)) > MAX_LAYERS:
            raise ValueError(f"A part of the network has at most {MAX_LAYERS} layers.")
        if self.width % self.heads:
            raise ValueError(f"A width of {self.width} cannot be split into {self.heads} heads.")
        if not all(1 <= side <= MAX_IMAGE_SIDE_PIXELS for side in self.image_size):
            raise ValueError(f"Each side of image_size is 1 to {MAX_IMAGE_SIDE_PIXELS} pixels.")
        if not 0 <= self.temperature < math.inf:
            raise ValueError(f"temperature must be finite, and 0 or more, not {self.temperature}.")
