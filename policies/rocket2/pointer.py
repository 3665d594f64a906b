"""A vision small enough to train on a CPU.

It points twice. First the masked cells of the goal view form a query, which scores each cell
of the current frame with no memory: that is the cross-view match. A cell that better resembles
one of the goal view's other objects is marked down, which finds a target whose own landmark is
hidden. After the temporal transformer, those scores are corrected by what was seen and done
before. The action head is told where the second pointer lands and what lies there.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.rocket2.prediction import Prediction, ReadOut
from policies.rocket2.settings import PointerSettings

_PATCH_PIXELS = 4
_PATCH_VALUES = 3 * _PATCH_PIXELS**2
_CELL_PIXELS = 2 * _PATCH_PIXELS
_SCENE_CHANNELS = 4
_ATTENTION_SIZE = 16
_ATTENTION_REACH = (0.08, 0.15)  # At first, in shares of the frame's width and height.
_MATCH_SHARPNESS = 8.0
_ELIMINATION = (1.5, -2.0)  # At first: the weight of a rival's lead, and its head start.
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


def _cell_centres(columns: int, rows: int) -> Tensor:
    if torch.get_default_device().type == "meta":  # See policies.blocks.initial.
        return torch.empty(rows * columns, 2)
    centres = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1) + 0.5
    return centres / torch.tensor([columns, rows])


def _mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


class _LandmarkAttention(nn.Module):
    """Lets each cell read the landmark that goes with it.

    Scores fall with the squared distance between two cells. That is written as three more
    channels of the dot product, which keeps the fused attention kernel usable.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self._parts = (_ATTENTION_SIZE - 3, _ATTENTION_SIZE - 3, _ATTENTION_SIZE)
        self.qkv = nn.Linear(channels, sum(self._parts))
        self.out = nn.Linear(_ATTENTION_SIZE, channels)
        self.log_reach = nn.Parameter(torch.tensor([*map(math.log, _ATTENTION_REACH)]))

    def forward(self, x: Tensor, centres: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return what each cell of (image, cell, channel) read, and the queries and keys."""
        queries, keys, values = self.qkv(x).split(self._parts, dim=-1)
        place = ((centres - 0.5) / self.log_reach.exp()).expand(len(x), -1, -1)
        half_square = place.square().sum(-1, keepdim=True) / 2
        queries = torch.cat([queries / _ATTENTION_SIZE**0.5, place, half_square**0], dim=-1)
        keys = torch.cat([keys, place, -half_square], dim=-1)
        values = values.contiguous()  # CUDA's fused kernels need rows that start on 16 bytes.
        read = F.scaled_dot_product_attention(
            queries[:, None], keys[:, None], values[:, None], scale=1.0
        )
        return self.out(read[:, 0]), queries, keys


class CellParts(NamedTuple):
    """The channels that ``encode_views`` gives each cell.

    Attributes:
        features: what lies there.
        key: a unit vector that says which object it is, then how much it is an object at all.
        offsets: from the cell to its object's centre and box.
        scene: a few channels for the summary of the whole frame.
        landmark_query, landmark_key: the two sides of the landmark attention.
    """

    features: Tensor
    key: Tensor
    offsets: Tensor
    scene: Tensor
    landmark_query: Tensor
    landmark_key: Tensor


class PointerVision(nn.Module):
    token_count = 1
    cell_centres: Tensor

    def __init__(self, settings: PointerSettings, width: int) -> None:
        super().__init__()
        channels = settings.channels
        self.image_size = settings.image_size
        cell_pixels = settings.backbone.patch_pixels if settings.backbone else _CELL_PIXELS
        self.grid_size = columns, rows = tuple(side // cell_pixels for side in self.image_size)
        self._cloning_trains_pointer = settings.cloning_trains_pointer
        self.key_size = settings.key_size
        self.register_buffer("cell_centres", _cell_centres(columns, rows))

        #: Set by ``attach_backbone``, where the settings name one.
        self.backbone: nn.Module | None = None
        inputs, merged = (settings.backbone.width, 1) if settings.backbone else (_PATCH_VALUES, 2)
        self.stem = nn.Sequential(
            _convolution(inputs, settings.stem_channels, 1, 1),
            _convolution(settings.stem_channels, channels, merged, merged, stride=merged),
        )
        self.position = nn.Parameter(torch.zeros(1, channels, rows, columns))
        self.residuals = nn.ModuleList(
            _convolution(channels, channels, *kernel) for kernel in settings.kernels
        )
        self.cell_norm = nn.BatchNorm2d(channels)
        self.attention = _LandmarkAttention(channels)
        head_parts = (settings.key_size, 6, _SCENE_CHANNELS)
        self.cell_head = nn.Linear(channels, sum(head_parts))
        self._part_sizes = (channels, *head_parts, _ATTENTION_SIZE, _ATTENTION_SIZE)
        self.log_sharpness = nn.Parameter(torch.tensor(math.log(_MATCH_SHARPNESS)))
        self.elimination = (
            nn.Parameter(torch.tensor(_ELIMINATION)) if settings.elimination else None
        )

        self.goal_token = nn.Linear(2 * channels + 3, width)
        self.scene_token = nn.Linear(rows * columns * _SCENE_CHANNELS, width)
        self.match_token = nn.Linear(channels + _SUMMARY_SIZE, width)

        self._correction_parts = (1, 1, settings.key_size - 1, rows * columns)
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
        """Turn uint8 (image, height, width, 3) into (image, cell, channel).

        The backbone's outputs for those images, kept from earlier, may stand in for them.
        """
        x = self.stem(self._patches(views).permute(0, 3, 1, 2)) + self.position
        for residual in self.residuals:
            x = x + residual(x)
        features = self.cell_norm(x).permute(0, 2, 3, 1).flatten(1, 2)
        read, *attention = self.attention(features, self.cell_centres)
        features = features + read
        look, salience, rest = self.cell_head(features).tensor_split(
            [self.key_size - 1, self.key_size], dim=-1
        )
        # The offset starts every cell below "not in view", even one that matches perfectly.
        salience = 3 * (salience - 1) - self.log_sharpness.exp()
        return torch.cat([features, F.normalize(look, dim=-1), salience, rest, *attention], dim=-1)

    def _patches(self, views: Tensor) -> Tensor:
        if views.is_floating_point():
            return views.to(self.position.dtype)
        if self.backbone is not None:
            return self.backbone(views).to(self.position.dtype)
        # Cutting the patches by hand is several times quicker on a CPU than a 3-channel kernel.
        patches = views.unflatten(2, (-1, _PATCH_PIXELS)).unflatten(1, (-1, _PATCH_PIXELS))
        return patches.transpose(2, 3).flatten(3).to(self.position.dtype).sub_(128).div_(64)

    def parts(self, cells: Tensor) -> CellParts:
        return CellParts(*cells.split(self._part_sizes, dim=-1))

    def looks(self, cells: CellParts, coverage: Tensor) -> Tensor:
        """Return a unit vector for each of an image's objects, from (..., object, cell) masks."""
        return F.normalize(coverage @ cells.key[..., :-1], dim=-1)

    def match(self, keys: Tensor, goal_keys: Tensor, coverage: Tensor) -> Tensor:
        """Score cells against objects of a goal view: as logits, against 0 for "not in view".

        Args:
            keys: (..., cell, key) of any number of frames, one after another.
            goal_keys: (..., goal cell, key).
            coverage: (..., object, goal cell).

        Returns:
            (..., object, cell).
        """
        sharpness = self.log_sharpness.exp()
        looks, goal_looks = keys[..., :-1].mT, goal_keys[..., :-1]
        likeness = sharpness * F.normalize(coverage @ goal_looks, dim=-1) @ looks
        logits = likeness + keys[..., None, :, -1]
        if self.elimination is None:
            return logits
        rivals = (goal_keys[..., None, :, -1] + sharpness).sigmoid() * (coverage == 0)
        rival_likeness = (rivals @ (sharpness * goal_looks @ looks).exp() + 1e-6).log()
        weight, head_start = self.elimination
        return logits - weight * F.softplus(rival_likeness - likeness + head_start)

    def votes(self, cells: CellParts) -> Tensor:
        """Return each cell's guess at its object's (x, y, left, top, right, bottom)."""
        return self.cell_centres.repeat(1, 3) + _OFFSET_SCALE * cells.offsets

    def encode_goals(self, features: Tensor, masks: Tensor) -> Tensor:
        """Return each goal's share of the temporal token, then its cells' keys and coverage."""
        cells = self.parts(features)
        coverage = masks.flatten(1).to(features.dtype)[:, None]
        marked = (_normalised(coverage) @ cells.features)[:, 0]
        centre = (_normalised(coverage) @ self.cell_centres)[:, 0]
        area = (coverage.sum(-1) + 0.01).log()
        description = torch.cat([marked, cells.features.mean(1), 4 * centre - 2, area / 2], dim=-1)
        marked_keys = torch.cat([cells.key, coverage.mT], dim=-1)
        return torch.cat([self.goal_token(description), marked_keys.flatten(1)], dim=-1)

    def fuse(self, features: Tensor, goals: Tensor) -> tuple[Tensor, ReadOut]:
        """Return each step's token, and what reads the step once memory has passed over it."""
        cells = self.parts(features)
        cell_count = len(self.cell_centres)
        goal_token, marked_keys = goals.tensor_split([-cell_count * (self.key_size + 1)], dim=-1)
        goal_keys, coverage = marked_keys.unflatten(1, (cell_count, -1)).split(self.key_size, -1)
        match_logits = self.match(cells.key.flatten(1, 2), goal_keys, coverage.mT)
        match_logits = match_logits.reshape(cells.key.shape[:3])
        _, found = self._follow(cells, match_logits, match_logits.logsumexp(-1))
        scene = self.scene_token(cells.scene.flatten(2))
        token = self.match_token(found) + scene + goal_token[:, None]
        return token[:, :, None], functools.partial(self._read_out, cells, match_logits, scene)

    def attention_across_views(self, frame: Tensor, goal_view: Tensor, goal: Tensor) -> Tensor:
        """Return (frame cell, goal cell): the cross-view match, asked the other way round.

        Takes one image's ``encode_views`` each, and the goal's ``encode_goals``. Only the looks
        are compared: the keys' last channel would draw every landmark to an object.
        """
        asking, answering = (self.parts(cells).key[..., :-1] for cells in (frame, goal_view))
        return (self.log_sharpness.exp() * asking @ answering.T).float().softmax(-1)

    def _read_out(
        self, cells: CellParts, match_logits: Tensor, scene: Tensor, remembered: Tensor
    ) -> Prediction:
        latent = remembered[:, :, -1]
        trust, absence, query, prior = self.correction_head(latent).split(
            self._correction_parts, dim=-1
        )
        logits = 2 * trust.sigmoid() * match_logits + prior
        logits = logits + torch.einsum("btck,btk->btc", cells.key[..., :-1], query)
        visibility_logit = logits.logsumexp(-1) - absence[..., 0]
        place, found = self._follow(cells, logits, visibility_logit)
        latent = F.gelu(self.control(torch.cat([latent, scene, found], dim=-1)))
        place = place.float()
        return Prediction(latent, visibility_logit.float(), place[..., :2], place[..., 2:], logits)

    def _follow(
        self, cells: CellParts, logits: Tensor, visibility: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the best-scoring object's centre and box, and a description of it.

        Averaging over all cells would point between two look-alikes, so only the cells that
        agree with the best one count.
        """
        with torch.set_grad_enabled(self._cloning_trains_pointer and torch.is_grad_enabled()):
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
        features = (weights @ cells.features)[..., 0, :]
        return place, torch.cat([seen * features, seen * summary, 4 * seen - 2], dim=-1)


def _normalised(weights: Tensor) -> Tensor:
    return weights / weights.sum(-1, keepdim=True).clamp(min=1e-8)
