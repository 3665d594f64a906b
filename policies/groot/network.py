"""MineStudio's GROOT-1, less the parts that serve only to train it."""

from __future__ import annotations

from collections import OrderedDict

import numpy as np
import torch
from torch import Tensor, nn

from policies.blocks.action_heads import JointHead
from policies.blocks.temporal import Memory, NormedLinear, TemporalTransformer
from policies.blocks.vit import (
    OPENAI_CLIP,
    SIDE_PIXELS,
    PostNormLayer,
    ViT,
    ViTSize,
    normalised_rgb,
)
from policies.frames import resize_frames
from policies.groot.settings import FUSER_HEADS, GrootSettings
from policies.prompted import PromptedNetwork

_FRAMES_PER_PASS = 16  # Bounds the memory that a reference takes.


def _stack(width: int, heads: int, layers: int) -> nn.Sequential:
    stack = nn.Sequential(*(PostNormLayer(width, heads) for _ in range(layers)))
    return nn.Sequential(OrderedDict(layers=stack))


class GrootNetwork(PromptedNetwork):
    def __init__(self, settings: GrootSettings, size: ViTSize) -> None:
        super().__init__()
        self.settings, width = settings, settings.width
        self.backbone = ViT(size, 3, patch_pixels=settings.patch_pixels, is_clip=True)
        self.updim = nn.Linear(size.width, width)
        self.pooling = _stack(width, settings.video_heads, settings.frame_layers)
        self.encode_video = _stack(width, settings.video_heads, settings.video_layers)
        self.encode_mu = nn.Linear(width, width)
        self.fuser = _stack(width, FUSER_HEADS, settings.fuser_layers)
        self.recurrent = TemporalTransformer(
            width, settings.heads, settings.temporal_layers, settings.memory_steps
        )
        self.lastlayer = NormedLinear(width, width)
        self.final_ln = nn.LayerNorm(width)
        self.action_head = JointHead(width)

    def resize(self, frames: np.ndarray) -> np.ndarray:
        return resize_frames(frames, (SIDE_PIXELS, SIDE_PIXELS), antialias=False)

    def embed(self, frames: Tensor) -> Tensor:
        """Return (batch, step, patch, width)."""
        pixels = normalised_rgb(frames.flatten(0, 1), OPENAI_CLIP).to(self.final_ln.weight.dtype)
        return self.updim(self.backbone(pixels)).unflatten(0, frames.shape[:2])

    def encode_reference(self, frames: Tensor) -> Tensor:
        """Return the mean of one resized video's code. The order of its frames plays no part."""
        parts = frames.split(_FRAMES_PER_PASS)
        pooled = torch.cat([self.pooling(self.embed(part[None])[0]).mean(1) for part in parts])
        return self.encode_mu(self.encode_video(pooled[None]).mean(1))[0]

    def decode(
        self, embedded: Tensor, codes: Tensor, memory: Memory | None
    ) -> tuple[tuple[Tensor, Tensor], Memory]:
        batch, steps = embedded.shape[:2]
        tokens = torch.cat([embedded, codes[:, None, None].expand(-1, steps, -1, -1)], dim=2)
        fused = self.fuser(tokens.flatten(0, 1)).mean(1).unflatten(0, (batch, steps))
        stream, memory = self.recurrent(fused, memory)
        return self.action_head(self.final_ln(self.lastlayer(stream.relu()))), memory
