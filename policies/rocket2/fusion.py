"""The released vision: ViT tokens of both views, fused by a transformer."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from policies.blocks.initial import normal_parameter
from policies.blocks.vit import PATCH_PIXELS, SIDE_PIXELS, PostNormLayer, ViT, normalised_rgb
from policies.rocket2.prediction import Prediction, ReadOut
from policies.rocket2.settings import FusionSettings


class FusionVision(nn.Module):
    image_size = (SIDE_PIXELS, SIDE_PIXELS)
    grid_size = (SIDE_PIXELS // PATCH_PIXELS, SIDE_PIXELS // PATCH_PIXELS)

    def __init__(self, settings: FusionSettings, width: int, heads: int) -> None:
        super().__init__()
        self.token_count, self._width = settings.view_tokens, width
        self.view_backbone = ViT(settings.view, 3, SIDE_PIXELS).requires_grad_(False)
        self.mask_backbone = ViT(settings.mask, 1, SIDE_PIXELS)
        self.updim_obs = nn.Linear(settings.view.width, width, bias=False)
        self.updim_cross = nn.Linear(settings.view.width + settings.mask.width, width, bias=False)
        self.view_cls_tokens = normal_parameter(0.02, 1, settings.view_tokens, width)
        outputs = [None] * (settings.layers - 1) + [settings.view_tokens]
        self.layers = nn.ModuleList(PostNormLayer(width, heads, count) for count in outputs)
        self.aux_head = nn.Linear(width, 7)

    def resize_view(self, view: np.ndarray) -> np.ndarray:
        """Stretch as the release does: bilinear, with no antialiasing."""
        return cv2.resize(view, self.image_size, interpolation=cv2.INTER_LINEAR)

    def resize_mask(self, mask: np.ndarray) -> np.ndarray:
        """Stretch a 0/1 uint8 mask as the release's demo does; rounding keeps it 0/1."""
        return self.resize_view(mask).astype(np.float32)

    def encode_views(self, views: Tensor) -> Tensor:
        """Turn uint8 (image, height, width, 3) into (image, patch, channel)."""
        return self.view_backbone(normalised_rgb(views).to(self.view_cls_tokens.dtype))

    def encode_goals(self, features: Tensor, masks: Tensor) -> Tensor:
        """Return each goal's tokens, each followed by its first queries, keys and values."""
        mask_features = self.mask_backbone(masks[:, None].to(features.dtype))
        tokens = self.updim_cross(torch.cat([features, mask_features], dim=-1))
        return torch.cat([tokens, self._first_layer.qkv(tokens)], dim=-1)

    def fuse(self, features: Tensor, goals: Tensor) -> tuple[Tensor, ReadOut]:
        """Return each step's tokens, and what reads the step once memory has passed over it."""
        batch, steps = features.shape[:2]
        goal_tokens, goal_qkv = goals[:, None].tensor_split([self._width], dim=-1)
        parts = [self.view_cls_tokens[:, None], self.updim_obs(features), goal_tokens]
        x = torch.cat([part.expand(batch, steps, -1, -1) for part in parts], dim=2).flatten(0, 1)
        goal_qkv = goal_qkv.expand(batch, steps, -1, -1).flatten(0, 1)
        for layer in self.layers:
            x = layer(x, goal_qkv if layer is self._first_layer else None)
        return x.unflatten(0, (batch, steps)), self._read_out

    def attention_across_views(self, frame: Tensor, goal_view: Tensor, goal: Tensor) -> Tensor:
        """Return (frame patch, goal patch) of the first layer's attention, as in the paper.

        Takes one image's ``encode_views`` each, and the goal's ``encode_goals``. A row sums to
        less than 1, as a patch also attends to its own frame.
        """
        tokens = torch.cat([self.view_cls_tokens[0], self.updim_obs(frame), goal[:, : self._width]])
        attention = self._first_layer.attention(tokens[None])
        return attention[0, self.token_count : -len(goal), -len(goal) :]

    @property
    def _first_layer(self) -> PostNormLayer:
        first = self.layers[0]
        assert isinstance(first, PostNormLayer)
        return first

    def _read_out(self, remembered: Tensor) -> Prediction:
        last_view_token = min(self.token_count, remembered.shape[2]) - 1
        aux = self.aux_head(remembered[:, :, last_view_token]).float()
        # The release gives its point as (y, x) and its box as (x, y, x, y).
        return Prediction(remembered[:, :, -1], aux[..., 0], aux[..., 1:3].flip(-1), aux[..., 3:])
