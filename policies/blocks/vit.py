"""Attention over image tokens. Parameter names follow the released checkpoints."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

#: The side of the square images that the released models see.
SIDE_PIXELS = 224
PATCH_PIXELS = 16
HEAD_SIZE = 64

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_STD = (0.229, 0.224, 0.225)
_NORM_EPS = 1e-6


@dataclass(frozen=True)
class ViTSize:
    width: int
    depth: int
    mlp_width: int


def normalised_rgb(views: Tensor) -> Tensor:
    """Turn uint8 (image, height, width, 3) into DINO's input, (image, 3, height, width)."""
    mean, std = (torch.tensor(x, device=views.device) for x in (_IMAGENET_MEAN, _IMAGENET_STD))
    return ((views / 255 - mean) / std).permute(0, 3, 1, 2)


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Unmasked multi-head attention on (batch, tokens, width) tensors."""
    q, k, v = (_by_head(x, heads) for x in (queries, keys, values))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


class PostNormLayer(nn.Module):
    """A post-norm encoder layer that can skip the outputs which nothing reads."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out_proj = nn.Linear(width, width)
        self.norm1 = nn.LayerNorm(width)
        self.linear1 = nn.Linear(width, 2 * width)
        self.linear2 = nn.Linear(2 * width, width)
        self.norm2 = nn.LayerNorm(width)

    def forward(self, x: Tensor, outputs: int | None = None) -> Tensor:
        queries, keys, values = self.qkv(x).chunk(3, dim=-1)
        attended = attend(queries[:, :outputs], keys, values, self.heads)
        x = self.norm1(x[:, :outputs] + self.out_proj(attended))
        return self.norm2(x + self.linear2(F.relu(self.linear1(x))))

    def attention(self, x: Tensor) -> Tensor:
        """Return the weights that ``forward`` uses, averaged over heads: (batch, query, key)."""
        queries, keys, _ = (_by_head(part, self.heads) for part in self.qkv(x).float().chunk(3, -1))
        return (queries @ keys.mT / queries.shape[-1] ** 0.5).softmax(-1).mean(1)


class _Block(nn.Module):
    def __init__(self, size: ViTSize) -> None:
        super().__init__()
        width = size.width
        self.heads = width // HEAD_SIZE
        self.norm1 = nn.LayerNorm(width, _NORM_EPS)
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)}
        )
        self.norm2 = nn.LayerNorm(width, _NORM_EPS)
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, size.mlp_width), "fc2": nn.Linear(size.mlp_width, width)}
        )

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = self.attn["qkv"](self.norm1(x)).chunk(3, dim=-1)
        x = x + self.attn["proj"](attend(queries, keys, values, self.heads))
        return x + self.mlp["fc2"](F.gelu(self.mlp["fc1"](self.norm2(x))))


class ViT(nn.Module):
    """Turns (batch, channels, side, side) into patch tokens, with no final norm."""

    def __init__(self, size: ViTSize, channels: int, side_pixels: int) -> None:
        super().__init__()
        patches = (side_pixels // PATCH_PIXELS) ** 2
        self.patch_embed = nn.ModuleDict(
            {"proj": nn.Conv2d(channels, size.width, PATCH_PIXELS, PATCH_PIXELS)}
        )
        self.cls_token = nn.Parameter(torch.zeros(1, 1, size.width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, patches + 1, size.width))
        self.blocks = nn.Sequential(*(_Block(size) for _ in range(size.depth)))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.cls_token.expand(len(patches), -1, -1), patches], dim=1)
        return self.blocks(tokens + self.pos_embed)[:, 1:]
