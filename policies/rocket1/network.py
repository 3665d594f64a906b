"""The ROCKET-1 network: a ViT over the frame and its mask, then a causal transformer."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.blocks.action_heads import JointHead
from policies.blocks.interaction import InteractionEmbedding
from policies.blocks.temporal import Memory, NormedLinear, TemporalTransformer
from policies.blocks.vit import SIDE_PIXELS, PostNormLayer, ViT, ViTSize, normalised_rgb
from policies.rocket1.settings import ConvolutionSize, Rocket1Settings
from policies.rocket1.small import SmallRocket1Network

_POOLING_LAYERS = 2


class Rocket1Network(nn.Module):
    def __init__(self, settings: Rocket1Settings) -> None:
        super().__init__()
        self.settings = settings
        width, heads = settings.width, settings.heads
        if not isinstance(settings.backbone, ViTSize):
            raise ValueError("These are the small network's settings. Use build_network.")
        self.backbone = ViT(settings.backbone, 4)
        self.updim = nn.Linear(settings.backbone.width, width, bias=False)
        self.layers = nn.Sequential(*(PostNormLayer(width, heads) for _ in range(_POOLING_LAYERS)))
        self.interaction = InteractionEmbedding(width)
        self.recurrent = TemporalTransformer(
            width, heads, settings.temporal_layers, settings.memory_steps, conditioned=True
        )
        self.lastlayer = NormedLinear(width, width)
        self.final_ln = nn.LayerNorm(width)
        self.action_head = JointHead(width)

    def resize_view(self, view: np.ndarray) -> np.ndarray:
        """Stretch as the release does: bilinear, with no antialiasing."""
        return cv2.resize(view, (SIDE_PIXELS, SIDE_PIXELS), interpolation=cv2.INTER_LINEAR)

    def resize_mask(self, mask: np.ndarray) -> np.ndarray:
        """Stretch a 0/1 uint8 mask as the release does: by the nearest pixel."""
        return cv2.resize(mask, (SIDE_PIXELS, SIDE_PIXELS), interpolation=cv2.INTER_NEAREST)

    def forward(
        self, views: Tensor, masks: Tensor, interactions: Tensor, memory: Memory | None = None
    ) -> tuple[Tensor, Memory]:
        """Advance each row by some steps, and return the action head's input at each.

        Args:
            views: uint8 (batch, step, height, width, 3), from ``resize_view``.
            masks: (batch, step, height, width), from ``resize_mask``.
            interactions: (batch, step) values of ``Interaction``.
            memory: from the last call, or ``None`` at the start.
        """
        channels = [normalised_rgb(views.flatten(0, 1)), masks.flatten(0, 1)[:, None]]
        patches = self.backbone(torch.cat(channels, dim=1).to(self.final_ln.weight.dtype))
        tokens = self.layers(self.updim(patches)).mean(1).unflatten(0, views.shape[:2])
        stream, memory = self.recurrent(tokens, memory, self.interaction(interactions))
        return self.final_ln(self.lastlayer(F.relu(stream))), memory


AnyRocket1Network = Rocket1Network | SmallRocket1Network


def build_network(settings: Rocket1Settings) -> AnyRocket1Network:
    """Return the network that the settings describe, with random weights."""
    if isinstance(settings.backbone, ConvolutionSize):
        return SmallRocket1Network(settings, settings.backbone)
    return Rocket1Network(settings)
