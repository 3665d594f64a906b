"""Tells each patch of the agent's view how like the goal it looks. The release has no such input.

The fusion could learn to compare patches by itself, but that takes more than a CPU can give it.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.blocks.attention import attend

_KEY_HEADS, _KEY_SIZE = 4, 16
_SURROUNDINGS_KEY_SIZE = 32
_CONTEXT_KERNEL = 5
# In patches. Each patch of the goal view is told how much of the mask lies within these.
_SPREADS = (0.7, 1.5, 3.0)
_FIELDS = 1 + len(_SPREADS) + 4
#: The channels of ``Similarity.compare``, of which the first is a logit.
LIKENESS_SIZE = 1 + _KEY_HEADS + 1 + _FIELDS + 3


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
        return x + self.mlp(x + self.spread(images).permute(0, 2, 3, 1).reshape(x.shape))


def context_layers(count: int, width: int, grid_size: tuple[int, int]) -> nn.Sequential:
    """Return more ``LocalBlock``s. They begin as no change, so a trained network can take them."""
    layers = [LocalBlock(width, grid_size, _CONTEXT_KERNEL) for _ in range(count)]
    for layer in layers:
        for parameter in layer.mlp[-1].parameters():
            nn.init.zeros_(parameter)
    return nn.Sequential(*layers)


def patch_centres(grid_size: tuple[int, int], like: Tensor) -> Tensor:
    """Return (patch, 2): each patch's (x, y), as fractions of the picture."""
    xs, ys = ((torch.arange(count, device=like.device) + 0.5) / count for count in grid_size)
    return torch.stack(torch.meshgrid(xs, ys, indexing="xy"), dim=-1).flatten(0, 1).to(like.dtype)


def shares_of(coverage: Tensor) -> Tensor:
    return coverage / coverage.sum(-1, keepdim=True).clamp(min=1e-6)


class Similarity(nn.Module):
    """Its patches hold their own features, two keys, and how much they stand out."""

    def __init__(
        self, backbone_width: int, width: int, grid_size: tuple[int, int], further_layers: int
    ) -> None:
        super().__init__()
        self._grid_size = grid_size
        self._parts = [width, _KEY_HEADS * _KEY_SIZE, _SURROUNDINGS_KEY_SIZE, 1]
        self.mean: Tensor
        self.scale: Tensor
        self.register_buffer("mean", torch.zeros(math.prod(grid_size), backbone_width))
        self.register_buffer("scale", torch.ones(backbone_width))
        self.inlet = nn.Sequential(nn.Linear(backbone_width, 2 * width), nn.GELU())
        self.narrow = nn.Linear(2 * width, width)
        self.local = LocalBlock(width, grid_size, 3)
        self.context = context_layers(further_layers, width, grid_size)
        self.keys = nn.Linear(width, sum(self._parts[1:]))
        self.log_sharpness = nn.Parameter(torch.full((2,), 2.5))

    @torch.no_grad()
    def calibrate(self, features: Tensor) -> None:
        """Take what a patch usually holds, such as its position, from (image, patch, channel)."""
        features = F.layer_norm(features, features.shape[-1:])
        self.mean.copy_(features.mean(0))
        self.scale.copy_((features - self.mean).std((0, 1)).clamp(min=1e-2))

    def forward(self, features: Tensor) -> Tensor:
        """Turn the backbone's (..., patch, channel) into this module's patches."""
        features = F.layer_norm(features, features.shape[-1:])
        own = self.local(self.narrow(self.inlet((features - self.mean) / self.scale)))
        own = self.context(own)
        key, surroundings_key, salience = self.keys(own).split(self._parts[1:], dim=-1)
        keys = (F.normalize(each, dim=-1) for each in (key, surroundings_key))
        return torch.cat([own, *keys, salience], dim=-1)

    def own_features(self, patches: Tensor) -> Tensor:
        return patches[..., : self._parts[0]]

    def logits(self, patches: Tensor, goal_patches: Tensor, coverage: Tensor) -> Tensor:
        """Score (..., patch, channel) against (..., mask, patch), into (..., mask, patch)."""
        _, key, _, salience = patches.split(self._parts, dim=-1)
        # A matrix product would copy the keys for each goal that they are broadcast over.
        cosines = torch.einsum("...mk,...pk->...mp", self._query(goal_patches, coverage), key)
        return self._scaled(cosines, salience.mT)

    def describe_goals(self, goal_patches: Tensor, coverage: Tensor) -> Tensor:
        """Return (goal, patch, channel): all that ``compare`` needs, given (goal, patch) masks."""
        query = self._query(goal_patches, coverage[:, None]).expand(-1, coverage.shape[1], -1)
        goal_key = goal_patches.split(self._parts, dim=-1)[2]
        return torch.cat([query, self._fields(coverage), goal_key], dim=-1)

    def compare(self, patches: Tensor, goals: Tensor) -> Tensor:
        """Return (goal, step, patch, ``LIKENESS_SIZE``).

        A patch gets its likeness to the masked patches. It also gets how near the mask its own
        best matches in the goal view lie, which is how surroundings can tell twins apart.
        """
        _, key, surroundings_key, salience = patches.split(self._parts, dim=-1)
        query, values = goals.tensor_split([key.shape[-1]], dim=-1)
        # The matches' own keys come back too, and say how good the matches are.
        goal_key, values = values[..., _FIELDS:], values[..., :_SURROUNDINGS_KEY_SIZE]
        by_head = (key * query[:, None, :1]).unflatten(-1, (_KEY_HEADS, -1)).sum(-1)
        logits = self._scaled(by_head.sum(-1, keepdim=True), salience)
        by_head = by_head * _KEY_HEADS
        asking = self.log_sharpness[1].exp() * surroundings_key.flatten(1, 2)[:, None]
        found = attend(asking, goal_key[:, None], values[:, None], scale=2)
        fields, keys_found = found.reshape(*key.shape[:3], -1).tensor_split([_FIELDS], dim=-1)
        fit = (keys_found * surroundings_key[..., : keys_found.shape[-1]]).sum(-1, keepdim=True)
        # Lastly what the goal view has at the patch's own place, for a camera that has not moved.
        same = 4 * (surroundings_key * goal_key[:, None]).sum(-1, keepdim=True) - 2
        in_place = [same, same.mean(-2, keepdim=True), 4 * values[:, None, :, 1:2]]
        in_place = [each.expand_as(same) for each in in_place]
        return torch.cat([logits, by_head, 4 * fit - 2, 3 * fields, *in_place], dim=-1)

    def _scaled(self, cosines: Tensor, salience: Tensor) -> Tensor:
        return self.log_sharpness[0].exp() * (cosines - 1) + 3 * salience

    def _query(self, goal_patches: Tensor, coverage: Tensor) -> Tensor:
        key = goal_patches.split(self._parts, dim=-1)[1]
        return F.normalize(shares_of(coverage) @ key, dim=-1, eps=1e-4)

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
