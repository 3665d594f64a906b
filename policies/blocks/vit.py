"""Attention over image tokens. Parameter names follow the released checkpoints."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.blocks.attention import attend
from policies.blocks.initial import normal_parameter
from policies.fast.linears import WeightsOnlyLinear

#: The side of the square images that the released models see.
SIDE_PIXELS = 224
PATCH_PIXELS = 16
HEAD_SIZE = 64

#: The mean and the standard deviation of each channel.
Statistics = tuple[tuple[float, ...], tuple[float, ...]]
IMAGENET: Statistics = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
OPENAI_CLIP: Statistics = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)

_NORM_EPS, _CLIP_NORM_EPS = 1e-6, 1e-5
# Rows a multiple of 4 kB apart evict each other from a CPU's first cache.
_ALIASING_WIDTH = 1024


@dataclass(frozen=True)
class ViTSize:
    width: int
    depth: int
    mlp_width: int


def normalised_rgb(views: Tensor, statistics: Statistics = IMAGENET) -> Tensor:
    """Turn uint8 (image, height, width, 3) into a ViT's input, (image, 3, height, width)."""
    # Channel by channel, as a tensor of the constants would be copied from the host each time.
    channels = zip(views.permute(3, 0, 1, 2).contiguous(), *statistics, strict=True)
    return torch.stack([(x / 255 - mean) / std for x, mean, std in channels], dim=1)


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def _attend(x: Tensor, to_qkv: nn.Module, heads: int, last_qkv: Tensor | None = None) -> Tensor:
    """Unmasked multi-head attention over (batch, token, width).

    ``last_qkv`` is ``to_qkv`` of the last tokens, where the caller already has it.
    """
    if last_qkv is None:
        parts = [_by_head(to_qkv(x), 3 * heads)]
    else:
        first_qkv = to_qkv(x[:, : -last_qkv.shape[1]])
        parts = [_by_head(part, 3 * heads) for part in (first_qkv, last_qkv)]
    qkv = parts[0] if len(parts) == 1 else torch.cat(parts, dim=2)
    if x.is_cpu and (qkv.dtype == torch.bfloat16 or x.shape[-1] % _ALIASING_WIDTH == 0):
        qkv = qkv.contiguous()
    queries, keys, values = qkv.chunk(3, dim=1)
    return attend(queries, keys, values, keys.shape[-1] ** -0.5).transpose(1, 2).flatten(2)


class PostNormLayer(nn.Module):
    """A post-norm encoder layer, which computes only its first ``outputs`` tokens if given."""

    def __init__(self, width: int, heads: int, outputs: int | None = None) -> None:
        super().__init__()
        self.heads, self.outputs = heads, outputs
        self.qkv = (nn.Linear if outputs is None else WeightsOnlyLinear)(width, 3 * width)
        self.out_proj = nn.Linear(width, width)
        self.norm1 = nn.LayerNorm(width)
        self.linear1 = nn.Linear(width, 2 * width)
        self.linear2 = nn.Linear(2 * width, width)
        self.norm2 = nn.LayerNorm(width)

    def forward(self, x: Tensor, last_qkv: Tensor | None = None) -> Tensor:
        """``last_qkv`` is ``self.qkv`` of the last tokens, where the caller already has it."""
        if self.outputs is None:
            attended = _attend(x, self.qkv, self.heads, last_qkv)
        else:
            attended = self._attend_from_few(x)
        x = self.norm1(x[:, : self.outputs] + self.out_proj(attended))
        return self.norm2(x + self.linear2(F.relu(self.linear1(x), inplace=not self.training)))

    def _attend_from_few(self, x: Tensor) -> Tensor:
        """Attend with no keys or values, by applying their maps on the side of the few queries.

        q . (K x) = (K' q) . x, and the keys' bias cancels in the softmax. Weights that sum to 1
        commute with the values' map.
        """
        to_queries, *maps = self.qkv.weight.chunk(3)
        to_keys, to_values = (weight.unflatten(0, (self.heads, -1)) for weight in maps)
        queries_bias, _, values_bias = self.qkv.bias.chunk(3)
        queries = _by_head(F.linear(x[:, : self.outputs], to_queries, queries_bias), self.heads)
        probes = torch.einsum("bhqe,hed->bhqd", queries * queries.shape[-1] ** -0.5, to_keys)
        mixed = (probes.flatten(1, 2) @ x.mT).softmax(-1) @ x
        values = torch.einsum("bhqd,hed->bqhe", mixed.unflatten(1, (self.heads, -1)), to_values)
        return values.flatten(2) + values_bias

    def first_head_logits(self, asking: Tensor, asked: Tensor) -> Tensor:
        """Return (batch, asking token, asked token) of the first head, given parts of the input."""
        size = asking.shape[-1] // self.heads
        weights, biases = (x.unflatten(0, (3, -1))[:, :size] for x in self.qkv.parameters())
        queries, keys = map(F.linear, (asking, asked), weights, biases)
        return queries @ keys.mT * size**-0.5

    def attention(self, x: Tensor) -> Tensor:
        """Return the weights that ``forward`` uses, averaged over heads: (batch, query, key)."""
        queries, keys, _ = (_by_head(part, self.heads) for part in self.qkv(x).float().chunk(3, -1))
        return (queries @ keys.mT / queries.shape[-1] ** 0.5).softmax(-1).mean(1)


class _Block(nn.Module):
    def __init__(self, size: ViTSize, norm_eps: float) -> None:
        super().__init__()
        width = size.width
        self.heads = width // HEAD_SIZE
        self.norm1 = nn.LayerNorm(width, norm_eps)
        self.attn = nn.ModuleDict(
            {"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)}
        )
        self.norm2 = nn.LayerNorm(width, norm_eps)
        self.mlp = nn.ModuleDict(
            {"fc1": nn.Linear(width, size.mlp_width), "fc2": nn.Linear(size.mlp_width, width)}
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attn["proj"](_attend(self.norm1(x), self.attn["qkv"], self.heads))
        return x + self.mlp["fc2"](F.gelu(self.mlp["fc1"](self.norm2(x))))


class ViT(nn.Module):
    """Turns (batch, channels, height, width) into patch tokens, with no final norm.

    Args:
        is_clip: timm's form of OpenAI's CLIP, with a norm before the blocks and no patch bias.
    """

    # On DINO's real weights it changed ROCKET-2's likeliest action in a quarter of the steps.
    survives_int8 = False

    def __init__(
        self,
        size: ViTSize,
        channels: int,
        image_size: tuple[int, int] = (SIDE_PIXELS, SIDE_PIXELS),
        patch_pixels: int = PATCH_PIXELS,
        is_clip: bool = False,
    ) -> None:
        super().__init__()
        patches = (image_size[0] // patch_pixels) * (image_size[1] // patch_pixels)
        self.patch_embed = nn.ModuleDict(
            {"proj": nn.Conv2d(channels, size.width, patch_pixels, patch_pixels, bias=not is_clip)}
        )
        self.cls_token = nn.Parameter(torch.zeros(1, 1, size.width))
        self.pos_embed = normal_parameter(0.02, 1, patches + 1, size.width)
        norm_eps = _CLIP_NORM_EPS if is_clip else _NORM_EPS
        self.norm_pre = nn.LayerNorm(size.width, norm_eps) if is_clip else nn.Identity()
        self.blocks = nn.Sequential(*(_Block(size, norm_eps) for _ in range(size.depth)))

    def forward(self, images: Tensor) -> Tensor:
        patches = self.patch_embed["proj"](images).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.cls_token.expand(len(patches), -1, -1), patches], dim=1)
        return self.blocks(self.norm_pre(tokens + self.pos_embed))[:, 1:]
