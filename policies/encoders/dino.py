"""A frozen DINOv2, for games that have no VPT."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from policies.encoders.base import FrozenEncoder, identity_of, lasting_source
from policies.fast.precision import Precision
from policies.frames import resize_frames
from policies.hub_models import load_dinov2

PRESET_NAME = "dino"
PRESET_HUB_ID = "facebook/dinov2-small"

_PATCHES = (10, 6)  # Across and down: 140x84 pixels, close to the shape of a game's frame.
_CELLS = (5, 3)  # Odd both ways, so that one cell lies under the crosshair.
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)


class DinoEncoder(FrozenEncoder):
    """Each frame alone, as patch features averaged over a grid of 5 by 3 cells.

    DINO's class token is trained not to care where things are, which is just what an action
    depends on. A latent lists the cells row by row from the top left.
    """

    frames_per_pass = 16

    def __init__(
        self,
        model: Any,
        *,
        source: str = "",
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
    ) -> None:
        config = model.config
        self.image_size = (_PATCHES[0] * config.patch_size, _PATCHES[1] * config.patch_size)
        self.size = _CELLS[0] * _CELLS[1] * config.hidden_size
        self.identity = identity_of(
            model.state_dict(),
            image_size=self.image_size,
            cells=_CELLS,
            heads=config.num_attention_heads,
            precision=precision,
        )
        super().__init__(model, source, device, precision)
        self.model = model
        self._mean = torch.tensor(_IMAGENET_MEAN, device=self.device)
        self._std = torch.tensor(_IMAGENET_STD, device=self.device)

    @classmethod
    def load(
        cls,
        source: str | Path = PRESET_NAME,
        device: str | torch.device = "cpu",
        precision: Precision = "float32",
    ) -> Self:
        """Open ``"dino"``, which is ``facebook/dinov2-small``, or any DINOv2 hub id or folder."""
        model = load_dinov2(PRESET_HUB_ID if source == PRESET_NAME else source)
        lasting = lasting_source(source, [PRESET_NAME])
        return cls(model, source=lasting, device=device, precision=precision)

    def _run(self, frames: np.ndarray, state: None) -> tuple[Tensor, None]:
        resized = resize_frames(frames, self.image_size, antialias=True)
        pixels = torch.as_tensor(resized, device=self.device).flatten(0, 1) / 255
        pixels = ((pixels - self._mean) / self._std).permute(0, 3, 1, 2)
        tokens = self.model(pixel_values=pixels).last_hidden_state.float()
        across, down = _PATCHES
        patches = tokens[:, -across * down :].unflatten(1, (down, across))
        cells = F.adaptive_avg_pool2d(patches.permute(0, 3, 1, 2), _CELLS[::-1])
        return cells.permute(0, 2, 3, 1).reshape(*frames.shape[:2], self.size), None
