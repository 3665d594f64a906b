"""Attention over image tokens. Parameter names follow the released checkpoints."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_HEAD_SIZE = 64
_PATCH_PIXELS = 16
_NORM_EPS = 1e-6


@dataclass(frozen=True)
class ViTSize:
    width: int
    depth: int
    mlp_width: int


def attend(queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
    """Unmasked multi-head attention on (batch, tokens, width) tensors."""
    q, k, v = (x.unflatten(-1, (heads, -1)).transpose(1, 2) for x in (queries, keys, values))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


class _Block(nn.Module):
    def __init__(self, size: ViTSize) -> None:
        super().__init__()
        width = size.width
        self.heads = width // _HEAD_SIZE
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
        patches = (side_pixels // _PATCH_PIXELS) ** 2
        self.patch_embed = nn.ModuleDict(
            {"proj": nn.Conv2d(channels, size.width, _PATCH_PIXELS, _PATCH_PIXELS)}
        )
        self.cls_token = nn.Parameter(torch.zeros(1, 1, size.width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, patches + 1, size.width))
        self.blocks = nn.Sequential(*(_Block(size) for _ in range(size.depth)))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.cls_token.expand(len(patches), -1, -1), patches], dim=1)
        return self.blocks(tokens + self.pos_embed)[:, 1:]
