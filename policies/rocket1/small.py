"""A ROCKET-1 small enough to train on a CPU.

As in the release, the mask joins the frame before the vision, and the interaction conditions the
temporal layers. Unlike it, the mask's centre and box also go straight to the action head.
"""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.blocks.action_heads import FactoredHead
from policies.blocks.interaction import InteractionEmbedding
from policies.blocks.temporal import Memory, TemporalTransformer
from policies.rocket1.settings import CELL_PIXELS, ConvolutionSize, Rocket1Settings
from policies.rocket2.training.replay import place_of

#: A mask's (x, y, left, top, right, bottom), which follow its cells.
PLACE_SIZE = 6

_PATCH_PIXELS = CELL_PIXELS // 2
PATCH_VALUES = 3 * _PATCH_PIXELS**2
_SCENE_CHANNELS = 4
_CENTRE_GAINS = (2.0, 6.0, 18.0, 54.0)  # Coarse for turning, and fine for aiming.
SUMMARY_SIZE = 2 * len(_CENTRE_GAINS) + 7


def normed_convolution(inputs: int, outputs: int, side: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, side, stride, (side - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def resize_as_drawn(view: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Sample to twice the size first, which is what the teachers' episodes are drawn at."""
    view = cv2.resize(view, [2 * side for side in size], interpolation=cv2.INTER_NEAREST_EXACT)
    return cv2.resize(view, size, interpolation=cv2.INTER_AREA)


def patch_channels(views: Tensor, dtype: torch.dtype) -> Tensor:
    """Turn uint8 (image, height, width, 3) into centred (image, PATCH_VALUES, row, column)."""
    patches = views.unflatten(1, (-1, _PATCH_PIXELS)).unflatten(3, (-1, _PATCH_PIXELS))
    return patches.transpose(2, 3).flatten(3).movedim(-1, 1).to(dtype).sub_(128).div_(64)


class SmallRocket1Network(nn.Module):
    """It has ``Rocket1Network``'s methods."""

    def __init__(self, settings: Rocket1Settings, size: ConvolutionSize) -> None:
        super().__init__()
        self.settings = settings
        self._image_size = size.image_size
        self._grid_size = columns, rows = [side // CELL_PIXELS for side in size.image_size]
        width, channels = settings.width, size.channels
        self.stem = nn.Sequential(
            normed_convolution(PATCH_VALUES, channels // 2, 1),
            normed_convolution(channels // 2, channels, 2, 2),
        )
        self.position = nn.Parameter(torch.zeros(1, channels, rows, columns))
        self.marking = nn.Parameter(torch.randn(1, channels, 1, 1))
        self.residuals = nn.ModuleList(
            normed_convolution(channels, channels, 3) for _ in range(size.depth)
        )
        self.scene_cells = nn.Linear(channels, _SCENE_CHANNELS)
        self.scene_token = nn.Linear(rows * columns * _SCENE_CHANNELS, width)
        self.object_token = nn.Linear(2 * channels + SUMMARY_SIZE, width)
        self.interaction = InteractionEmbedding(width)
        self.recurrent = TemporalTransformer(
            width, settings.heads, settings.temporal_layers, settings.memory_steps, conditioned=True
        )
        self.final_ln = nn.LayerNorm(width)
        self.control = nn.Sequential(
            nn.Linear(2 * width + SUMMARY_SIZE, 2 * width),
            nn.GELU(),
            nn.Linear(2 * width, width),
            nn.GELU(),
        )
        self.action_head = FactoredHead(width)

    def resize_view(self, view: np.ndarray) -> np.ndarray:
        return resize_as_drawn(view, self._image_size)

    def resize_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return the share of each cell that a 0/1 uint8 mask covers, and then its place."""
        cells = cv2.resize(mask.astype(np.float32), self._grid_size, interpolation=cv2.INTER_AREA)
        return np.concatenate([cells.ravel(), place_of(mask)], dtype=np.float32)

    def forward(
        self, views: Tensor, masks: Tensor, interactions: Tensor, memory: Memory | None = None
    ) -> tuple[Tensor, Memory]:
        coverage, place = masks.flatten(0, 1).tensor_split([-PLACE_SIZE], dim=-1)
        coverage, summary = (x.to(self.position.dtype) for x in (coverage, summarised(place)))
        cells = self._encode(views.flatten(0, 1), coverage)
        weights = coverage / coverage.sum(-1, keepdim=True).clamp(min=1e-6)
        marked = (weights[:, None] @ cells)[:, 0]
        tokens = self.object_token(torch.cat([marked, cells.mean(1), summary], dim=-1))
        tokens = tokens + self.scene_token(self.scene_cells(cells).flatten(1))
        tokens, summary = (x.unflatten(0, views.shape[:2]) for x in (tokens, summary))
        stream, memory = self.recurrent(tokens, memory, self.interaction(interactions))
        return self.control(torch.cat([self.final_ln(stream), tokens, summary], dim=-1)), memory

    def _encode(self, views: Tensor, coverage: Tensor) -> Tensor:
        """Return (image, cell, channel)."""
        x = self.stem(patch_channels(views, coverage.dtype)) + self.position
        # The root lets a far object, which covers little of its cell, still show.
        x = x + self.marking * coverage.sqrt().view(-1, 1, *x.shape[2:])
        for residual in self.residuals:
            x = x + residual(x)
        return F.layer_norm(x.movedim(1, -1).flatten(1, 2), x.shape[1:2])


def summarised(place: Tensor) -> Tensor:
    """Describe each mask's centre, box and size, or give zeros for an empty one."""
    centre, box = place[:, :2] - 0.5, place[:, 2:]
    sides = box[:, 2:] - box[:, :2]
    parts = [(gain * centre).tanh() for gain in _CENTRE_GAINS]
    parts += [2 * box - 1, sides.clamp(min=0.01).log() + 2, torch.ones_like(sides[:, :1])]
    return 2 * torch.cat(parts, dim=-1) * (sides[:, :1] > 0)
