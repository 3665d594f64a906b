"""Tells each patch of the agent's view how like the goal it looks. The release has no such input.

The fusion could learn to compare patches by itself, but that takes more than a CPU can give it.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.blocks.attention import attend
from policies.blocks.initial import zeroed
from policies.rocket2.detail import CELLS, Detail, by_square

_KEY_HEADS, _KEY_SIZE = 4, 16
_SURROUNDINGS_KEY_SIZE = 32
_MATCH_SCALE = 2
_CONTEXT_KERNEL = 5
# In patches. Each patch of the goal view is told how much of the mask lies within these.
_SPREADS = (0.7, 1.5, 3.0)
_FIELDS = 1 + len(_SPREADS) + 4


class LocalBlock(nn.Module):
    """A residual layer over (..., patch, channel), in which each patch sees its neighbours."""

    def __init__(self, width: int, grid_size: tuple[int, int], kernel: int) -> None:
        super().__init__()
        self._grid = grid_size[::-1]
        self.spread = nn.Conv2d(width, width, kernel, padding=kernel // 2, groups=width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        images = x.reshape(-1, *self._grid, x.shape[-1]).permute(0, 3, 1, 2)
        # On a CPU this layer's gradient takes longer in bfloat16.
        with torch.autocast("cpu", enabled=False):
            spread = self.spread(images.to(self.spread.weight.dtype))
        return x + self.mlp(x + spread.to(x.dtype).permute(0, 2, 3, 1).reshape(x.shape))


def context_layers(count: int, width: int, grid_size: tuple[int, int]) -> nn.Sequential:
    """Return more ``LocalBlock``s. They begin as no change, so a trained network can take them."""
    layers = [LocalBlock(width, grid_size, _CONTEXT_KERNEL) for _ in range(count)]
    for layer in layers:
        zeroed(layer.mlp[-1])
    return nn.Sequential(*layers)


def patch_centres(grid_size: tuple[int, int], like: Tensor) -> Tensor:
    """Return (patch, 2): each patch's (x, y), as fractions of the picture."""
    xs, ys = ((torch.arange(count, device=like.device) + 0.5) / count for count in grid_size)
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1).flatten(0, 1).to(like.dtype)


def shares_of(coverage: Tensor) -> Tensor:
    return coverage / coverage.sum(-1, keepdim=True).clamp(min=1e-6)


def _unit(x: Tensor) -> Tensor:
    """As ``F.normalize``, whose gradient takes several times as long."""
    return x * (x * x).sum(-1, keepdim=True).add(1e-8).rsqrt()


def _query(keys: Tensor, coverage: Tensor) -> Tensor:
    """Return the mean of (..., cell, channel) under each of (..., mask, cell), at unit length."""
    return F.normalize(shares_of(coverage) @ keys, dim=-1, eps=1e-4)


class Similarity(nn.Module):
    """Its patches hold their own features, two kinds of key, and how much they stand out.

    With a ``Detail``, each of a patch's four cells has a key and stands out by itself. Without one,
    a patch is its only cell.

    Attributes:
        likeness_size: the channels of ``compare``, of which the first is a logit.
    """

    def __init__(
        self,
        backbone_width: int,
        width: int,
        grid_size: tuple[int, int],
        further_layers: int,
        detail_width: int | None,
    ) -> None:
        super().__init__()
        self._grid_size = grid_size
        self._cells = CELLS if detail_width else 1
        key_size = _KEY_HEADS * _KEY_SIZE
        self._key_parts = [key_size, _SURROUNDINGS_KEY_SIZE, 1]
        self._parts = [width, self._cells * key_size, _SURROUNDINGS_KEY_SIZE, self._cells]
        self.likeness_size = 1 + _KEY_HEADS + 1 + _FIELDS + 3 + (CELLS if detail_width else 0)
        self.mean: Tensor
        self.scale: Tensor
        self.register_buffer("mean", torch.zeros(math.prod(grid_size), backbone_width))
        self.register_buffer("scale", torch.ones(backbone_width))
        self.inlet = nn.Sequential(nn.Linear(backbone_width, 2 * width), nn.GELU())
        self.narrow = nn.Linear(2 * width, width)
        self.local = LocalBlock(width, grid_size, 3)
        self.context = context_layers(further_layers, width, grid_size)
        self.keys = nn.Linear(width, sum(self._key_parts))
        self.log_sharpness = nn.Parameter(torch.full((2,), 2.5))
        self.detail = Detail(detail_width, width, key_size + 1) if detail_width else None

    @property
    def is_calibrated(self) -> bool:
        return bool(self.mean.any())

    @torch.no_grad()
    def calibrate(self, features: Tensor) -> None:
        """Take what a patch usually holds, such as its position, from (image, patch, channel)."""
        features = F.layer_norm(features, features.shape[-1:])
        self.mean.copy_(features.mean(0))
        self.scale.copy_((features - self.mean).std((0, 1)).clamp(min=1e-2))

    def forward(self, features: Tensor, views: Tensor) -> Tensor:
        """Turn the backbone's (..., patch, channel), and its uint8 input, into patches."""
        features = F.layer_norm(features, features.shape[-1:])
        own = self.narrow(self.inlet((features - self.mean) / self.scale))
        if self.detail is not None:
            cells = self.detail(views)
            own = own + self.detail.to_patch(cells.flatten(-2))
        own = self.context(self.local(own))
        key, surroundings_key, salience = self.keys(own).split(self._key_parts, dim=-1)
        key = key[..., None, :]
        if self.detail is not None:
            in_cells = self.detail.describe(cells, own).split([key.shape[-1], 1], dim=-1)
            key, salience = key + in_cells[0], salience + in_cells[1][..., 0]
        keys = _unit(key).flatten(-2), _unit(surroundings_key)
        return torch.cat([own, *keys, salience], dim=-1)

    def of_detail_alone(self, views: Tensor) -> Tensor:
        """Return patches that hold only what the detail makes of the pixels, for ``logits``."""
        assert self.detail is not None
        key, salience = self.detail.describe(self.detail(views)).split(self._key_parts[::2], dim=-1)
        key = _unit(key).flatten(-2)
        own, surroundings_key = (key.new_zeros(*key.shape[:-1], x) for x in self._parts[::2])
        return torch.cat([own, key, surroundings_key, salience[..., 0]], dim=-1)

    def own_features(self, patches: Tensor) -> Tensor:
        return patches[..., : self._parts[0]]

    def by_cell(self, masks: Tensor) -> Tensor:
        """Turn (..., row, column) into (..., patch, cell)."""
        masks = masks[..., None]
        return masks.flatten(-3, -2) if self.detail is None else by_square(masks)[..., 0]

    def logits(self, patches: Tensor, coverage: Tensor) -> Tensor:
        """Score each picture's cells against each mask of each picture of its scene.

        Takes (scene, picture, patch, channel) and (scene, picture, mask, patch, cell), and returns
        (scene, goal picture, picture, mask, cell of the picture).
        """
        _, key, _, salience = self._split(patches)
        key = key.flatten(-3, -2)
        query = _query(key, coverage.flatten(-2))
        cosines = query.flatten(1, 2)[:, None] @ key.mT
        logits = self._scaled(cosines, salience.flatten(-2)[:, :, None])
        return logits.unflatten(2, query.shape[1:3]).transpose(1, 2)

    def surroundings_logits(self, patches: Tensor, frames: Tensor, goals: Tensor) -> Tensor:
        """Return (pair, frame patch, goal patch), by which ``compare`` looks for matches.

        Takes (picture, patch, channel), and each pair's two indices into it.
        """
        keys = self._split(patches)[2]
        asking = _MATCH_SCALE * self.log_sharpness[1].exp() * keys.index_select(0, frames)
        return asking @ keys.index_select(0, goals).mT

    def describe_goals(self, goal_patches: Tensor, coverage: Tensor) -> Tensor:
        """Return (goal, patch, channel): all that ``compare`` needs, given (goal, patch, cell)."""
        _, key, surroundings_key, _ = self._split(goal_patches)
        query = _query(key.flatten(1, 2), coverage.flatten(1)[:, None])
        fields = self._fields(coverage.mean(-1))
        return torch.cat([query.expand(-1, key.shape[1], -1), fields, surroundings_key], dim=-1)

    def compare(self, patches: Tensor, goals: Tensor) -> Tensor:
        """Return (goal, step, patch, ``likeness_size``).

        A patch gets its likeness to the masked patches. It also gets how near the mask its own
        best matches in the goal view lie, which is how surroundings can tell twins apart.
        """
        _, key, surroundings_key, salience = self._split(patches)
        query, values = goals.tensor_split([key.shape[-1]], dim=-1)
        # The matches' own keys come back too, and say how good the matches are.
        goal_key, values = values[..., _FIELDS:], values[..., :_SURROUNDINGS_KEY_SIZE]
        # A matrix with each head's part of the query in its own column. It spares a large product.
        heads = torch.eye(_KEY_HEADS, device=key.device).repeat_interleave(_KEY_SIZE, 0)
        by_head = key.flatten(1, -2) @ (query[:, 0, :, None] * heads.to(key.dtype))
        by_head = by_head.view(*key.shape[:-1], _KEY_HEADS).to(salience.dtype)
        logits = self._scaled(by_head.sum(-1), salience)
        in_cells = logits.softmax(-1)
        logits = logits.logsumexp(-1, keepdim=True) - math.log(self._cells)
        by_head = (in_cells[..., None] * by_head).sum(-2) * _KEY_HEADS
        asking = self.log_sharpness[1].exp() * surroundings_key.flatten(1, 2)[:, None]
        found = attend(asking, goal_key[:, None], values[:, None], _MATCH_SCALE)
        fields, keys_found = found.reshape(*key.shape[:3], -1).tensor_split([_FIELDS], dim=-1)
        fit = (keys_found * surroundings_key[..., : keys_found.shape[-1]]).sum(-1, keepdim=True)
        # Then what the goal view has at the patch's own place, for a camera that has not moved.
        same = 4 * (surroundings_key * goal_key[:, None]).sum(-1, keepdim=True) - 2
        in_place = [same, same.mean(-2, keepdim=True), 4 * values[:, None, :, 1:2]]
        parts = [logits, by_head, 4 * fit - 2, 3 * fields, *(x.expand_as(same) for x in in_place)]
        return torch.cat(parts if self.detail is None else [*parts, CELLS * in_cells - 1], dim=-1)

    def _split(self, patches: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The second part is (..., patch, cell, channel), and the last (..., patch, cell)."""
        own, key, surroundings_key, salience = patches.split(self._parts, dim=-1)
        return own, key.unflatten(-1, (self._cells, -1)), surroundings_key, salience

    def _scaled(self, cosines: Tensor, salience: Tensor) -> Tensor:
        return self.log_sharpness[0].exp() * (cosines - 1) + 3 * salience

    def _fields(self, coverage: Tensor) -> Tensor:
        """Return (goal, patch, field): the mask, blurs of it, and the way to its centre."""
        places = patch_centres(self._grid_size, coverage)
        places = torch.stack([places[:, axis] * self._grid_size[axis] for axis in (0, 1)], dim=-1)
        squares = (places[:, None] - places).square().sum(-1)
        blurs = (coverage @ (-squares / (2 * spread**2)).exp() for spread in _SPREADS)
        masks = torch.stack([coverage, *blurs], dim=-1)
        masks = masks / masks.amax(1, keepdim=True).clamp(min=1e-6)
        ways = (shares_of(coverage) @ places)[:, None] - places
        ways = ways * (coverage.sum(-1) > 0)[:, None, None]
        return torch.cat([masks, (ways / 2).tanh() * masks[..., -1:], (ways / 8).tanh()], dim=-1)
