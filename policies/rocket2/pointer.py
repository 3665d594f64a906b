"""A vision small enough to train on a CPU.

It points twice. First the masked cells of the goal view form a query, which scores each cell
of the current frame with no memory: that is the cross-view match. After the temporal
transformer, those scores are corrected by what was seen and done before. The action head is
told where the second pointer lands and what lies there.
"""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.rocket2.records import Fused, Prediction
from policies.rocket2.settings import PointerSettings

_PATCH_PIXELS = 4
_CELL_PIXELS = 2 * _PATCH_PIXELS
_SCENE_CHANNELS = 4
_OFFSET_SCALE = 0.1
# Votes further than about this share of the frame from the best cell's are for another object.
_SAME_OBJECT_DISTANCE = 0.06
_POSITION_GAINS = (2.0, 6.0, 18.0, 54.0)
_SUMMARY_SIZE = 2 * len(_POSITION_GAINS) + 4


def _convolution(
    inputs: int, outputs: int, rows: int, columns: int, dilation: int = 1, stride: int = 1
) -> nn.Sequential:
    padding = (dilation * ((rows - 1) // 2), dilation * ((columns - 1) // 2))
    convolution = nn.Conv2d(inputs, outputs, (rows, columns), stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class PointerVision(nn.Module):
    token_count = 1
    cell_centres: Tensor

    def __init__(self, settings: PointerSettings, width: int) -> None:
        super().__init__()
        channels = settings.channels
        self.image_size = settings.image_size
        self.grid_size = columns, rows = tuple(side // _CELL_PIXELS for side in self.image_size)
        self.key_size = settings.key_size
        centres = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1) + 0.5
        self.register_buffer("cell_centres", centres / torch.tensor([columns, rows]))

        self.stem = nn.Sequential(
            _convolution(3 * _PATCH_PIXELS**2, settings.stem_channels, 1, 1),
            _convolution(settings.stem_channels, channels, 2, 2, stride=2),
        )
        self.position = nn.Parameter(torch.zeros(1, channels, rows, columns))
        self.residuals = nn.ModuleList(
            _convolution(channels, channels, *kernel) for kernel in settings.kernels
        )
        self.cell_norm = nn.BatchNorm2d(channels)
        # Each cell offers a key to match, a vote for its object's centre and box, and a few
        # channels that describe the scene.
        self._cell_parts = (channels, settings.key_size, 6, _SCENE_CHANNELS)
        self.cell_head = nn.Linear(channels, sum(self._cell_parts[1:]))

        self.query = _mlp(channels, 2 * channels, settings.key_size)
        self.goal_token = nn.Linear(2 * channels + 3, width)
        self.scene_token = nn.Linear(rows * columns * _SCENE_CHANNELS, width)
        self.match_token = nn.Linear(channels + _SUMMARY_SIZE, width)

        self._correction_parts = (1, 1, settings.key_size, rows * columns)
        self.correction_head = nn.Linear(width, sum(self._correction_parts))
        nn.init.zeros_(self.correction_head.weight)
        self.control = _mlp(2 * width + channels + _SUMMARY_SIZE, 2 * width, width)

    def resize_view(self, view: np.ndarray) -> np.ndarray:
        """Sample to twice the size and then average, so that any source aliases alike."""
        width, height = self.image_size
        view = cv2.resize(view, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST_EXACT)
        return cv2.resize(view, (width, height), interpolation=cv2.INTER_AREA)

    def resize_mask(self, mask: np.ndarray) -> np.ndarray:
        """Return the share of each cell that a 0/1 mask covers."""
        return cv2.resize(mask.astype(np.float32), self.grid_size, interpolation=cv2.INTER_AREA)

    def encode_views(self, views: Tensor) -> Tensor:
        """Turn uint8 (image, height, width, 3) into (image, cell, channel)."""
        # Cutting the patches by hand is several times quicker on a CPU than a 3-channel kernel.
        patches = views.unflatten(2, (-1, _PATCH_PIXELS)).unflatten(1, (-1, _PATCH_PIXELS))
        patches = patches.transpose(2, 3).flatten(3).permute(0, 3, 1, 2)
        x = self.stem(patches.to(self.position.dtype).sub_(128).div_(64))
        x = x + self.position
        for residual in self.residuals:
            x = x + residual(x)
        features = self.cell_norm(x).permute(0, 2, 3, 1).flatten(1, 2)
        return torch.cat([features, self.cell_head(features)], dim=-1)

    def encode_goals(self, cells: Tensor, masks: Tensor) -> Tensor:
        """Return each goal's query, followed by its share of the temporal token."""
        features = cells.split(self._cell_parts, dim=-1)[0]
        coverage = masks.flatten(-2).to(cells.dtype)[..., None, :]
        marked = (_normalised(coverage) @ features)[..., 0, :]
        centre = (_normalised(coverage) @ self.cell_centres)[..., 0, :]
        area = (coverage.sum(-1) + 0.01).log()
        description = torch.cat([marked, features.mean(-2), 4 * centre - 2, area / 2], dim=-1)
        return torch.cat([self.query(marked), self.goal_token(description)], dim=-1)

    def match(self, goal_cells: Tensor, masks: Tensor, cells: Tensor) -> Tensor:
        """Score every masked object of every goal view against every cell of some images.

        Args:
            goal_cells: (scene, view, cell, channel).
            masks: (scene, view, object, rows, columns).
            cells: (scene, image, cell, channel).

        Returns:
            Logits (scene, view, image, object, cell), against 0 for "not in this image".
        """
        features = goal_cells.split(self._cell_parts, dim=-1)[0]
        queries = self.query(_normalised(masks.flatten(-2)) @ features)
        return torch.einsum("svok,sick->svioc", queries, cells.split(self._cell_parts, -1)[1])

    def votes(self, cells: Tensor) -> Tensor:
        """Return each cell's guess at its object's (x, y, left, top, right, bottom)."""
        offsets = cells.split(self._cell_parts, dim=-1)[2]
        return self.cell_centres.repeat(1, 3) + _OFFSET_SCALE * offsets

    def fuse(self, cells: Tensor, goals: Tensor) -> Fused:
        _, keys, _, scene = cells.split(self._cell_parts, dim=-1)
        query, goal_token = goals[:, : self.key_size], goals[:, self.key_size :]
        logits = torch.einsum("btck,bk->btc", keys, query)
        _, found = self._follow(cells, logits, logits.logsumexp(-1))
        scene_token = self.scene_token(scene.flatten(2))
        token = self.match_token(found) + scene_token + goal_token[:, None]
        return Fused(token[:, :, None], cells, logits, scene_token)

    def read_out(self, fused: Fused, remembered: Tensor) -> Prediction:
        """Read (batch, step, token, width) from the temporal transformer."""
        assert fused.cells is not None and fused.match_logits is not None
        assert fused.scene is not None
        latent = remembered[:, :, -1]
        trust, absence, query, prior = self.correction_head(latent).split(
            self._correction_parts, dim=-1
        )
        keys = fused.cells.split(self._cell_parts, dim=-1)[1]
        logits = 2 * trust.sigmoid() * fused.match_logits + prior
        logits = logits + torch.einsum("btck,btk->btc", keys, query) / self.key_size**0.5
        visibility_logit = logits.logsumexp(-1) - absence[..., 0]
        place, found = self._follow(fused.cells, logits, visibility_logit)
        latent = F.gelu(self.control(torch.cat([latent, fused.scene, found], dim=-1)))
        place = place.float()
        return Prediction(latent, visibility_logit.float(), place[..., :2], place[..., 2:], logits)

    def _follow(self, cells: Tensor, logits: Tensor, visibility: Tensor) -> tuple[Tensor, Tensor]:
        """Return the best-scoring object's centre and box, and a description of it.

        Averaging over all cells would point between two look-alikes, so only the cells that
        agree with the best one count. The auxiliary losses alone train where to point.
        """
        with torch.no_grad():
            votes, belief = self.votes(cells), logits.softmax(-1)
            best = votes.take_along_dim(belief.argmax(-1)[..., None, None], dim=-2)
            apart = (votes - best)[..., :2].square().sum(-1)
            agreeing = belief * (-apart / _SAME_OBJECT_DISTANCE**2).exp()
            weights = _normalised(agreeing)[..., None, :]
            place = (weights @ votes)[..., 0, :]
            seen = visibility.sigmoid()[..., None]
            off_centre = [(gain * (place[..., :2] - 0.5)).tanh() for gain in _POSITION_GAINS]
            size = (place[..., 4:] - place[..., 2:4]).clamp(min=0.01).log() + 2
            sureness = 4 * agreeing.sum(-1, keepdim=True) - 2
            summary = 2 * torch.cat([*off_centre, size, sureness], dim=-1)
        features = (weights @ cells.split(self._cell_parts, dim=-1)[0])[..., 0, :]
        return place, torch.cat([seen * features, seen * summary, 4 * seen - 2], dim=-1)


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-8)
