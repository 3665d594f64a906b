"""The paper's vision: ViT tokens of both views, fused by a transformer.

``small`` turns on two parts that the release lacks: ``Similarity`` before the fusion, and
``HeatMap`` after it.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn

from policies.blocks.initial import normal_parameter
from policies.blocks.vit import PATCH_PIXELS, PostNormLayer, ViT, normalised_rgb
from policies.rocket2.detail import by_square
from policies.rocket2.heat_map import PEAK_SIZE, PEAKS, HeatMap
from policies.rocket2.prediction import Prediction, ReadOut
from policies.rocket2.settings import FusionSettings
from policies.rocket2.similarity import Similarity

_MERGED_PATCHES = 4  # Two by two.


class Glimpse(NamedTuple):
    """What the fusion makes of each (goal, step), before any memory.

    Attributes:
        code: all that the later parts read. Training caches it.
        logits: a heat map over the patches, and ``votes`` each patch's guess at the place.
        layer_inputs: the tokens that went into each layer.
    """

    code: Tensor
    logits: Tensor | None = None
    votes: Tensor | None = None
    layer_inputs: tuple[Tensor, ...] = ()


class FusionVision(nn.Module):
    #: Absent until ``attach_backbone``, where the settings name it.
    view_backbone: ViT

    def __init__(self, settings: FusionSettings, width: int, heads: int) -> None:
        super().__init__()
        self.image_size = settings.image_size
        self.grid_size = columns, rows = (
            self.image_size[0] // PATCH_PIXELS,
            self.image_size[1] // PATCH_PIXELS,
        )
        self.reads_pixels = settings.detail_width is not None
        cells = (2 * columns, 2 * rows) if self.reads_pixels else self.grid_size
        #: The (columns, rows) of ``resize_mask``.
        self.mask_size = cells if settings.patch_width else self.image_size
        self.token_count, self._width = settings.view_tokens, width
        #: The channels of a ``Glimpse``'s code, and of its first part, which is all but the peaks.
        self.summary_size = settings.view_tokens * width
        self.code_size = self.summary_size + (PEAKS * PEAK_SIZE if settings.patch_width else 0)
        if settings.backbone is None:
            self.view_backbone = ViT(settings.view, 3, self.image_size).requires_grad_(False)
        self.similarity: Similarity | None = None
        self.heat_map: HeatMap | None = None
        token_width = settings.view.width
        last_outputs: int | None = settings.view_tokens
        if patch_width := settings.patch_width:
            self.mask_backbone = ViT(settings.mask, 1, self.grid_size, patch_pixels=2)
            further = settings.context_layers
            self.similarity = Similarity(
                settings.view.width, patch_width, self.grid_size, further, settings.detail_width
            )
            self.heat_map = HeatMap(patch_width, width, self.grid_size, further)
            token_width, last_outputs = _MERGED_PATCHES * patch_width, None
            self.from_likeness = nn.Linear(self.similarity.likeness_size, patch_width)
            self.to_patches = nn.Linear(width, token_width)
            self.positions = normal_parameter(0.3, 2, columns * rows // _MERGED_PATCHES, width)
        else:
            self.mask_backbone = ViT(settings.mask, 1, self.image_size)
        self.updim_obs = nn.Linear(token_width, width, bias=False)
        self.updim_cross = nn.Linear(token_width + settings.mask.width, width, bias=False)
        self.view_cls_tokens = normal_parameter(0.02, 1, settings.view_tokens, width)
        outputs = [None] * (settings.layers - 1) + [last_outputs]
        self.layers = nn.ModuleList(PostNormLayer(width, heads, count) for count in outputs)
        if self.heat_map is None:
            self.aux_head = nn.Linear(width, 7)

    def resize_view(self, view: np.ndarray) -> np.ndarray:
        """Stretch as the release does: bilinear, with no antialiasing."""
        if self.similarity is None:
            return cv2.resize(view, self.image_size, interpolation=cv2.INTER_LINEAR)
        # A far thing is a few pixels, which must not be skipped.
        return cv2.resize(view, self.image_size, interpolation=cv2.INTER_AREA)

    def resize_mask(self, mask: np.ndarray) -> np.ndarray:
        """Stretch a 0/1 uint8 mask as the release's demo does, or give each cell's coverage."""
        if self.similarity is None:
            return self.resize_view(mask).astype(np.float32)
        return coverage_of(mask, self.mask_size)

    def frozen_features(self, views: Tensor) -> Tensor:
        """Turn uint8 (image, height, width, 3) into (image, patch, channel)."""
        pixels = normalised_rgb(views).to(self.view_backbone.pos_embed.dtype)
        return self.view_backbone(pixels).to(self.view_cls_tokens.dtype)

    def adapt(self, features: Tensor, views: Tensor) -> Tensor:
        """Return what the fusion takes, given ``frozen_features`` and the views behind them."""
        return features if self.similarity is None else self.similarity(features, views)

    def encode_views(self, views: Tensor) -> Tensor:
        return self.adapt(self.frozen_features(views), views)

    def encode_goals(self, features: Tensor, masks: Tensor) -> Tensor:
        """Return each goal's tokens, each followed by what is reused at every step.

        That is its first queries, keys and values, and with the similarity what that compares.
        """
        masks, reused = masks.to(features.dtype), []
        if self.similarity is not None:
            coverage = self.similarity.by_cell(masks)
            marked = self.similarity.describe_goals(features, coverage)
            masks = coverage.mean(-1).unflatten(1, self.grid_size[::-1])
            reused = [marked.reshape(len(marked), marked.shape[1] // _MERGED_PATCHES, -1)]
            features = self._merged(self.similarity.own_features(features))
            masks = 8 * masks / masks.amax((1, 2), keepdim=True).clamp(min=1e-6)
        tokens = self.updim_cross(torch.cat([features, self.mask_backbone(masks[:, None])], dim=-1))
        if self.similarity is not None:
            tokens = tokens + self.positions[1]
        return torch.cat([tokens, self._first_layer.qkv(tokens), *reused], dim=-1)

    def fuse(self, features: Tensor, goals: Tensor) -> tuple[Tensor, ReadOut]:
        """Return each step's tokens, and what reads the step once memory has passed over it."""
        return self.recall(self.glimpse(features, goals))

    def glimpse(self, features: Tensor, goals: Tensor) -> Glimpse:
        batch, steps = features.shape[:2]
        goal_tokens, goal_qkv, _ = goals[:, None].tensor_split([self._width, 4 * self._width], -1)
        tokens, patches, likeness_logits = self._frame_tokens(features, goals)
        parts = [self.view_cls_tokens[:, None], tokens, goal_tokens]
        x = torch.cat([part.expand(batch, steps, -1, -1) for part in parts], dim=2).flatten(0, 1)
        goal_qkv = goal_qkv.expand(batch, steps, -1, -1).flatten(0, 1)
        inputs: tuple[Tensor, ...] = ()
        for layer in self.layers:
            inputs += (x,)
            x = layer(x, goal_qkv if layer is self._first_layer else None)
        x = x.unflatten(0, (batch, steps))
        summary = x[:, :, : self.token_count].flatten(2)
        if self.heat_map is None:
            return Glimpse(summary)
        fused = self.to_patches(x[:, :, self.token_count :][:, :, : tokens.shape[2]])
        logits, votes, peaks = self.heat_map(patches + self._split(fused), likeness_logits)
        return Glimpse(torch.cat([summary, peaks.flatten(2)], dim=-1), logits, votes, inputs)

    def recall(self, glimpse: Glimpse) -> tuple[Tensor, ReadOut]:
        """Return what ``fuse`` does."""
        summary, peaks = glimpse.code.tensor_split([self.summary_size], dim=-1)
        tokens = summary.to(self.view_cls_tokens.dtype).unflatten(-1, (self.token_count, -1))
        if self.heat_map is None:
            return tokens, self._read_out
        peaks = peaks.unflatten(-1, (PEAKS, -1))
        read_out = functools.partial(self.heat_map.read_out, peaks, tokens[:, :, -1], *glimpse[1:3])
        return tokens + self.heat_map.step_token(peaks)[:, :, None], read_out

    def logits_across_views(self, glimpse: Glimpse) -> Tensor:
        """Return (layer, pair, frame token, goal token) of the later layers' first heads."""
        logits = []
        for layer, x in zip(self.layers[1:], glimpse.layer_inputs[1:], strict=True):
            assert isinstance(layer, PostNormLayer)
            logits.append(layer.first_head_logits(*x[:, self.token_count :].chunk(2, dim=1)))
        return torch.stack(logits)

    def by_token(self, matches: Tensor) -> Tensor:
        """Turn bool (pair, frame patch, goal patch) into whether two tokens hold any match."""
        columns, rows = self.grid_size
        for _ in range(2):
            squares = matches.reshape(len(matches), rows // 2, 2, columns // 2, 2, -1)
            halves = squares[:, :, 0] | squares[:, :, 1]
            matches = (halves[:, :, :, 0] | halves[:, :, :, 1]).flatten(1, 2).mT
        return matches

    def attention_across_views(self, frame: Tensor, goal_view: Tensor, goal: Tensor) -> Tensor:
        """Return (frame patch, goal patch) of the first layer's attention, as in the paper.

        Takes one image's ``encode_views`` each, and the goal's ``encode_goals``. A row sums to
        less than 1, as a patch also attends to its own frame.
        """
        own = self._frame_tokens(frame[None, None], goal[None])[0][0, 0]
        tokens = torch.cat([self.view_cls_tokens[0], own, goal[:, : self._width]])
        attention = self._first_layer.attention(tokens[None])
        attention = attention[0, self.token_count : -len(goal), -len(goal) :]
        if self.similarity is None:
            return attention
        by_patch = self._split(attention.T[..., None].expand(-1, -1, _MERGED_PATCHES))[..., 0].T
        shared = by_patch[..., None].expand(-1, -1, _MERGED_PATCHES) / _MERGED_PATCHES
        return self._split(shared)[..., 0]

    @property
    def _first_layer(self) -> PostNormLayer:
        first = self.layers[0]
        assert isinstance(first, PostNormLayer)
        return first

    def _frame_tokens(
        self, features: Tensor, goals: Tensor
    ) -> tuple[Tensor, Tensor, Tensor | float]:
        """Return the frames' tokens, their patches, and the patches' likeness to the goal."""
        if self.similarity is None:
            return self.updim_obs(features), features, 0.0
        marked = goals[..., 4 * self._width :].reshape(len(goals), features.shape[2], -1)
        likeness = self.similarity.compare(features, marked)
        logits, rest = likeness.tensor_split([1], dim=-1)
        likeness = torch.cat([(logits / 3).clamp(min=-3) + 2, rest], dim=-1)
        patches = self.similarity.own_features(features) + self.from_likeness(likeness)
        return self.updim_obs(self._merged(patches)) + self.positions[0], patches, logits[..., 0]

    def _merged(self, patches: Tensor) -> Tensor:
        """Turn (..., patch, channel) into a token for each square of four."""
        return by_square(patches.unflatten(-2, self.grid_size[::-1])).flatten(-2)

    def _split(self, tokens: Tensor) -> Tensor:
        columns, rows = self.grid_size
        squares = tokens.unflatten(-2, (rows // 2, columns // 2)).unflatten(-1, (2, 2, -1))
        return squares.transpose(-4, -3).flatten(-5, -2)

    def _read_out(self, remembered: Tensor) -> Prediction:
        last_view_token = min(self.token_count, remembered.shape[2]) - 1
        aux = self.aux_head(remembered[:, :, last_view_token]).float()
        # The release gives its point as (y, x) and its box as (x, y, x, y).
        return Prediction(remembered[:, :, -1], aux[..., 0], aux[..., 1:3].flip(-1), aux[..., 3:])


def coverage_of(mask: np.ndarray, grid_size: tuple[int, int]) -> np.ndarray:
    """Return (row, column): the share of each patch that a 0/1 mask of any size covers."""
    if all(side % count == 0 for side, count in zip(mask.shape[::-1], grid_size, strict=True)):
        return cv2.resize(mask.astype(np.float32), grid_size, interpolation=cv2.INTER_AREA)
    # OpenCV's area filter skips pixels when one side grows while the other shrinks.
    picture = Image.fromarray(mask.astype(np.float32))
    return np.array(picture.resize(grid_size, Image.Resampling.BOX))
