"""A GROOT small enough to train on a CPU.

As in the release, a transformer squeezes a video into one code, which joins each frame before a
causal transformer. Unlike it, the vision is a few convolutions, the video's order counts, and the
code picks one cell of the frame, whose place goes straight to the action head.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal

from policies.blocks.action_heads import FactoredHead
from policies.blocks.initial import normal_parameter
from policies.blocks.temporal import Memory, TemporalTransformer
from policies.blocks.vit import PostNormLayer
from policies.groot.settings import GrootSettings
from policies.prompted import PromptedNetwork
from policies.rocket1.settings import CELL_PIXELS, ConvolutionSize
from policies.rocket1.small import (
    PATCH_VALUES,
    PLACE_SIZE,
    SUMMARY_SIZE,
    normed_convolution,
    patch_channels,
    resize_as_drawn,
    summarised,
)

#: How many of a video's frames are encoded, evenly spaced from its first to its last.
KEY_FRAMES = 5

_POOLS = 4
_SCENE_CHANNELS = 4
_OFFSET_SCALE = 0.1
_FIRST_LOG_VARIANCE = -4.0  # Noise as large as a new network's codes would drown them.


class Pointing(NamedTuple):
    """Where each (clip, step) shows what its code means.

    Attributes:
        logits: one for each cell, and last one for nowhere.
        places: each cell's guess at its object's centre and box.
    """

    logits: Tensor
    places: Tensor


class SmallGrootNetwork(PromptedNetwork):
    """It has ``GrootNetwork``'s methods, and those that training needs."""

    def __init__(self, settings: GrootSettings, size: ConvolutionSize) -> None:
        super().__init__()
        self.settings, self._image_size = settings, size.image_size
        self._grid = rows, columns = [side // CELL_PIXELS for side in size.image_size[::-1]]
        width, channels = settings.width, size.channels
        self.stem = nn.Sequential(
            normed_convolution(PATCH_VALUES, channels // 2, 1),
            normed_convolution(channels // 2, channels, 2, 2),
        )
        self.position = nn.Parameter(torch.zeros(1, channels, rows, columns))
        self.residuals = _residuals(channels, size.depth)

        self.pool_head = nn.Linear(channels, _POOLS)
        self.frame_token = nn.Linear(_POOLS * channels, width)
        self.times = normal_parameter(0.3, KEY_FRAMES, width)
        layers = (PostNormLayer(width, settings.video_heads) for _ in range(settings.video_layers))
        self.encode_video = nn.Sequential(*layers)
        self.posterior, self.prior = nn.Linear(width, 2 * width), nn.Linear(width, 2 * width)

        self.modulation = nn.Linear(width, 2 * channels)
        self.fuser = _residuals(channels, settings.fuser_layers)
        self.cell_head = nn.Linear(channels, 1 + PLACE_SIZE)
        self.nowhere_head = nn.Linear(channels, 1)
        self.scene_cells = nn.Linear(channels, _SCENE_CHANNELS)
        self.scene_token = nn.Linear(rows * columns * _SCENE_CHANNELS, width)
        self.object_token = nn.Linear(2 * channels + SUMMARY_SIZE, width)
        self.recurrent = TemporalTransformer(
            width, settings.heads, settings.temporal_layers, settings.memory_steps
        )
        self.final_ln = nn.LayerNorm(width)
        self.control = nn.Sequential(
            *(nn.Linear(2 * width + SUMMARY_SIZE, 2 * width), nn.GELU()),
            *(nn.Linear(2 * width, width), nn.GELU()),
        )
        self.action_head = FactoredHead(width)

    def resize(self, frames: np.ndarray) -> np.ndarray:
        views = [
            resize_as_drawn(x, self._image_size) for x in frames.reshape(-1, *frames.shape[-3:])
        ]
        return np.reshape(views, (*frames.shape[:-3], *views[0].shape))

    def embed(self, frames: Tensor) -> Tensor:
        """Return (batch, step, cell, channel)."""
        x = self.stem(patch_channels(frames.flatten(0, 1), self.position.dtype)) + self.position
        return self._through(self.residuals, x).unflatten(0, frames.shape[:2])

    def encode_reference(self, frames: Tensor) -> Tensor:
        """Return the mean of one resized video's code."""
        chosen = np.linspace(0, len(frames) - 1, KEY_FRAMES).round().astype(int)
        return self.code_distributions(self.embed(frames[None, chosen]))[0].mean[0]

    def code_distributions(self, key_frames: Tensor) -> tuple[Normal, Normal]:
        """Return the code given a video's embedded key frames, and given only its first."""
        pooled = self.pool_head(key_frames).softmax(2).mT @ key_frames
        tokens = self.frame_token(pooled.flatten(2))
        whole = self.encode_video(tokens + self.times).mean(1)
        return _normal(self.posterior(whole)), _normal(self.prior(tokens[:, 0]))

    def decode(
        self, embedded: Tensor, codes: Tensor, memory: Memory | None
    ) -> tuple[tuple[Tensor, Tensor], Memory]:
        pointing = self.point(embedded, codes)
        chosen = pointing.logits.argmax(-1)
        latent, memory = self.steer(embedded, pointing.places, chosen, memory)
        return self.action_head(latent), memory

    def point(self, embedded: Tensor, codes: Tensor) -> Pointing:
        gain, shift = self.modulation(codes)[:, None, None].chunk(2, dim=-1)
        x = (embedded * (1 + gain) + shift).flatten(0, 1).unflatten(1, self._grid).movedim(-1, 1)
        fused = self._through(self.fuser, x).unflatten(0, embedded.shape[:2])
        logits, offsets = self.cell_head(fused).float().tensor_split([1], dim=-1)
        nowhere = self.nowhere_head(fused.mean(2)).float()
        ys, xs = ((torch.arange(count, device=x.device) + 0.5) / count for count in self._grid)
        centres = torch.cartesian_prod(ys, xs).flip(1).repeat(1, PLACE_SIZE // 2)
        logits = torch.cat([logits[..., 0], nowhere], dim=-1)
        return Pointing(logits, centres + _OFFSET_SCALE * offsets)

    def steer(
        self, embedded: Tensor, places: Tensor, chosen: Tensor, memory: Memory | None = None
    ) -> tuple[Tensor, Memory]:
        """Return the action head's input, given the index in ``logits`` of each step's cell."""
        picked = nn.functional.one_hot(chosen, embedded.shape[2] + 1)[..., None, :-1]
        summary = summarised((picked * places.mT).sum(-1).flatten(0, 1)).to(embedded.dtype)
        summary = summary.unflatten(0, chosen.shape)
        cell = (picked.to(embedded.dtype) @ embedded)[:, :, 0]
        tokens = self.object_token(torch.cat([cell, embedded.mean(2), summary], dim=-1))
        tokens = tokens + self.scene_token(self.scene_cells(embedded).flatten(2))
        stream, memory = self.recurrent(tokens, memory)
        return self.control(torch.cat([self.final_ln(stream), tokens, summary], dim=-1)), memory

    @staticmethod
    def _through(residuals: nn.ModuleList, x: Tensor) -> Tensor:
        """Turn (image, channel, row, column) into normalised (image, cell, channel)."""
        for residual in residuals:
            x = x + residual(x)
        return nn.functional.layer_norm(x.movedim(1, -1).flatten(1, 2), x.shape[1:2])


def _residuals(channels: int, depth: int) -> nn.ModuleList:
    return nn.ModuleList(normed_convolution(channels, channels, 3) for _ in range(depth))


def _normal(parameters: Tensor) -> Normal:
    mean, log_variance = parameters.float().chunk(2, dim=-1)
    return Normal(mean, ((log_variance + _FIRST_LOG_VARIANCE) / 2).exp(), validate_args=False)
