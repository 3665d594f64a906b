"""Reads the pixels in cells of a quarter of a patch, for the similarity. The release has none.

A far or dark thing changes little of a frozen ViT's patch, and its background the rest.
"""

from __future__ import annotations

import cv2
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.blocks.initial import redraw_normal, zeroed

#: In a patch, two by two.
CELLS = 4

_LAYERS = 3
# Light multiplies a colour, and so only shifts its logarithm. Darker than this is mostly rounding.
_BLACK_LEVEL = 6.0
_USUAL_LOG_LEVEL = 3.8


def by_square(grid: Tensor) -> Tensor:
    """Turn (..., row, column, channel) into (..., square, 4, channel): squares of two by two."""
    squares = grid.unflatten(-2, (-1, 2)).unflatten(-4, (-1, 2)).transpose(-4, -3)
    return squares.flatten(-3, -2).flatten(-4, -3)


def _log_levels(pixels: Tensor, dtype: torch.dtype) -> Tensor:
    def computed(values: Tensor) -> Tensor:
        return values.to(dtype).add_(_BLACK_LEVEL).log_().sub_(_USUAL_LOG_LEVEL)

    if not (pixels.is_cpu and torch.is_autocast_enabled("cpu")):
        return computed(pixels)
    # A table gives the same numbers, without a logarithm for each pixel.
    table = computed(torch.arange(256)).bfloat16().view(torch.int16).numpy()
    levels = cv2.LUT(pixels.flatten(1).numpy(), table)
    return torch.from_numpy(levels).view(torch.bfloat16).view(pixels.shape)


class Detail(nn.Module):
    def __init__(self, width: int, patch_width: int, outputs: int) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, width // 2, 4, 4)
        self.down = nn.Conv2d(width // 2, width, 3, 2, 1)
        self.layers = nn.ModuleList(nn.Conv2d(width, width, 3, 1, 1) for _ in range(_LAYERS))
        for weight in (self.stem.weight, self.down.weight):
            redraw_normal(weight, (2 / weight.shape[1:].numel()) ** 0.5)
        self.to_patch = zeroed(nn.Linear(CELLS * width, patch_width))
        self.from_patch = zeroed(nn.Linear(patch_width, width, bias=False))
        # From zero, every cell would have one key, and the keys would then hardly ever part.
        self.cell_head = nn.Linear(width, outputs)

    def forward(self, views: Tensor) -> Tensor:
        """Turn uint8 (..., height, width, 3) into (..., patch, cell, channel)."""
        x = self.stem(_log_levels(views.flatten(0, -4), self.stem.weight.dtype).permute(0, 3, 1, 2))
        x = self.down(x.relu_())
        for layer in self.layers:
            x = x + layer(F.relu(x))
        # With a learned gain and bias here, most channels died in training.
        cells = F.layer_norm(by_square(x.permute(0, 2, 3, 1)), x.shape[1:2])
        return cells.unflatten(0, views.shape[:-3])

    def describe(self, cells: Tensor, patches: Tensor | None = None) -> Tensor:
        """Return (..., patch, cell, outputs), given patches that have seen their surroundings."""
        if patches is not None:
            cells = cells + self.from_patch(patches)[..., None, :]
        return self.cell_head(F.relu(cells))
