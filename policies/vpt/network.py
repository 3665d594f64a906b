"""VPT's network: frames to latents, and latents to actions."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from policies.blocks.action_heads import JointHead
from policies.blocks.temporal import Memory, NormedLinear, TemporalTransformer
from policies.frames import resize_frames
from policies.vpt.impala import ImageEncoder
from policies.vpt.settings import VPTSettings

# Layers that end a residual branch start small, and the head starts near uniform.
_INITIAL_GAINS = {
    "conv1.layer": 0.5,
    "proj_layer": 0.25,
    "mlp1.layer": 0.25,
    "r_layer": 0.25,
    "head.buttons": 0.01,
    "head.camera": 0.01,
}
_TYPICAL_BRIGHTNESS = 0.4


class VPTNetwork(nn.Module):
    """Parameter names follow the released files. A new one is ready to train from scratch."""

    def __init__(self, settings: VPTSettings) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width
        self.img_process = ImageEncoder(settings)
        self.recurrent_layer = TemporalTransformer(
            width, settings.heads, settings.layers, settings.window
        )
        self.lastlayer = NormedLinear(width, width)
        self.final_ln = nn.LayerNorm(width)
        self.head = JointHead(width)
        if not self.final_ln.weight.is_meta:
            self._initialise()

    def resize(self, frames: np.ndarray) -> np.ndarray:
        """Stretch uint8 (..., height, width, 3) to the network's image size."""
        return resize_frames(frames, self.settings.image_size, self.settings.antialias)

    def forward(self, frames: Tensor, memory: Memory | None = None) -> tuple[Tensor, Memory]:
        """Turn resized uint8 (batch, step, height, width, 3) into latents (batch, step, width)."""
        return self.remember(self.embed(frames), memory)

    def embed(self, frames: Tensor) -> Tensor:
        """The first half of ``forward``, which sees each frame alone."""
        return self.img_process(frames.flatten(0, -4)).unflatten(0, frames.shape[:-3])

    def remember(self, embedded: Tensor, memory: Memory | None = None) -> tuple[Tensor, Memory]:
        """The second half of ``forward``, which looks back over earlier frames."""
        x, memory = self.recurrent_layer(embedded, memory)
        return self.final_ln(self.lastlayer(x.relu())), memory

    def log_probs(self, latent: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probabilities of all button and camera classes, after temperature.

        A temperature of 0 has no distribution to learn from, so it counts as 1 here.
        """
        return self.head(latent, self.settings.temperature or 1.0)

    @torch.no_grad()
    def _initialise(self) -> None:
        for name, layer in self.named_modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                gain = next((g for end, g in _INITIAL_GAINS.items() if name.endswith(end)), 1.0)
                layer.weight.normal_(std=gain / layer.weight[0].numel() ** 0.5)
                if layer.bias is None:
                    continue
                layer.bias.zero_()
                if isinstance(layer, nn.Conv2d):
                    # Pixels are never negative, so an uncentred filter could be dead from birth.
                    layer.bias.sub_(_TYPICAL_BRIGHTNESS * layer.weight.sum((1, 2, 3)))
