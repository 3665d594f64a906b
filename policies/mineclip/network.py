"""MineCLIP's layers. Their names are the released checkpoints', and their sizes are read there."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.checkpoints import MAX_LAYERS, count_parts

HEAD_CHANNELS = 64

Tensors = Mapping[str, Tensor]


class MineCLIPNetwork(nn.Module):
    """Shaped like these tensors, whose values it does not take. A missing one is a ``KeyError``."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.clip_model = _Towers(tensors)
        self.reward_head = _Adapter(tensors)
        prefix = "temporal_encoder.attn.model."
        has_attention = any(name.startswith("temporal_encoder.") for name in tensors)
        self.temporal_encoder = nn.Sequential()
        if has_attention:
            self.temporal_encoder.add_module("attn", _named(model=_Temporal(tensors, prefix)))

    def clip_features(self, frame_features: Tensor) -> Tensor:
        """Turn (clips, frames, D) into (clips, D), before the adapter."""
        return self.temporal_encoder(frame_features).mean(dim=1)

    def cosines(self, clip_features: Tensor, text_features: Tensor) -> Tensor:
        """Return (clips, texts)."""
        clips = F.normalize(self.reward_head(clip_features), dim=-1)
        return clips @ F.normalize(text_features, dim=-1).T


class _Towers(nn.Module):
    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.vision_model = _VisionTower(tensors, "clip_model.vision_model.")
        self.text_model = _TextTower(tensors, "clip_model.text_model.")
        self.logit_scale = nn.Parameter(torch.empty(()))


class _Tower(nn.Module):
    def __init__(self, tensors: Tensors, prefix: str) -> None:
        super().__init__()
        self.width, features = tensors[prefix + "projection"].shape
        self.projection = nn.Parameter(torch.empty(self.width, features))
        self.pos_embed = nn.Parameter(torch.empty(len(tensors[prefix + "pos_embed"]), self.width))
        hidden = len(tensors[prefix + "blocks.0.mlp.c_fc.weight"])
        depth = min(count_parts(tensors, prefix + "blocks."), MAX_LAYERS)
        self.blocks = nn.ModuleList(_Block(self.width, hidden) for _ in range(depth))


class _VisionTower(_Tower):
    def __init__(self, tensors: Tensors, prefix: str) -> None:
        super().__init__(tensors, prefix)
        self.patch_pixels = patch = tensors[prefix + "conv1.weight"].shape[-1]
        self.conv1 = nn.Conv2d(3, self.width, patch, stride=patch, bias=False)
        self.cls_token = nn.Parameter(torch.empty(self.width))
        self.ln_pre, self.ln_post = nn.LayerNorm(self.width), nn.LayerNorm(self.width)

    def forward(self, pixels: Tensor) -> Tensor:
        patches = self.conv1(pixels).flatten(2).transpose(1, 2)
        x = torch.cat([self.cls_token.expand(len(patches), 1, -1), patches], dim=1)
        x = self.ln_pre(x + self.pos_embed)
        for block in self.blocks:
            x = block(x)
        return self.ln_post(x[:, 0]) @ self.projection


class _TextTower(_Tower):
    def __init__(self, tensors: Tensors, prefix: str) -> None:
        super().__init__(tensors, prefix)
        vocabulary = len(tensors[prefix + "token_embedding.weight"])
        self.token_embedding = nn.Embedding(vocabulary, self.width)
        self.ln_final = nn.LayerNorm(self.width)

    def forward(self, tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        x = self.token_embedding(tokens) + self.pos_embed[:length]
        future = torch.ones(length, length, dtype=torch.bool, device=x.device).triu(1)
        for block in self.blocks:
            x = block(x, future)
        ends = x[torch.arange(len(x)), tokens.argmax(dim=1)]  # The end token has the largest id.
        return self.ln_final(ends) @ self.projection


class _Block(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = nn.MultiheadAttention(width, _heads(width), batch_first=True)
        self.mlp = _named(
            c_fc=nn.Linear(width, hidden), gelu=_QuickGELU(), c_proj=nn.Linear(hidden, width)
        )

    def forward(self, x: Tensor, hidden_pairs: Tensor | None = None) -> Tensor:
        y = self.ln_1(x)
        x = x + self.attn(y, y, y, attn_mask=hidden_pairs, need_weights=False)[0]
        return x + self.mlp(self.ln_2(x))


class _QuickGELU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * torch.sigmoid(1.702 * x)


class _Temporal(nn.Module):
    """Attention over a clip's frames, in the layout of x-transformers."""

    def __init__(self, tensors: Tensors, prefix: str) -> None:
        super().__init__()
        frames, width = tensors[prefix + "pos_emb.emb.weight"].shape
        self._most_frames = frames
        self.pos_emb = _named(emb=nn.Embedding(frames, width))
        layers = prefix + "attn_layers.layers."
        inner = len(tensors[layers + "0.1.to_q.weight"])
        hidden = tensors[layers + "1.1.net.3.weight"].shape[-1]
        sublayers = (
            _gated_mlp(width, hidden) if index % 2 else _FrameAttention(width, inner)
            for index in range(min(count_parts(tensors, layers), MAX_LAYERS))
        )
        normed = (nn.Sequential(nn.Sequential(nn.LayerNorm(width)), each) for each in sublayers)
        self.attn_layers = _named(layers=_Residuals(*normed))
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        _, frames, width = x.shape
        if frames > self._most_frames:
            raise ValueError(f"A clip has at most {self._most_frames} frames, not {frames}.")
        x = x + self.pos_emb(torch.arange(frames, device=x.device)) * width**-0.5
        return self.norm(self.attn_layers(x))


class _Residuals(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        for sublayer in self:
            x = x + sublayer(x)
        return x


class _FrameAttention(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.heads = _heads(inner)
        self.to_q, self.to_k, self.to_v = (nn.Linear(width, inner, bias=False) for _ in range(3))
        self.to_out = nn.Linear(inner, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            project(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for project in (self.to_q, self.to_k, self.to_v)
        )
        return self.to_out(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class _SwiGLU(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.proj = nn.Linear(width, 2 * hidden)

    def forward(self, x: Tensor) -> Tensor:
        value, gate = self.proj(x).chunk(2, dim=-1)
        return value * F.silu(gate)


class _Adapter(nn.Module):
    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        hidden, width = tensors["reward_head.video_adapter.0.weight"].shape
        self.video_residual_weight = nn.Parameter(torch.empty(()))
        self.video_adapter = _named(
            **{"0": nn.Linear(width, hidden), "1": nn.ReLU(), "3": nn.Linear(hidden, width)}
        )

    def forward(self, x: Tensor) -> Tensor:
        kept = torch.sigmoid(self.video_residual_weight)
        return kept * x + (1 - kept) * self.video_adapter(x)


def _gated_mlp(width: int, hidden: int) -> nn.Module:
    return _named(net=_named(**{"0": _SwiGLU(width, hidden), "3": nn.Linear(hidden, width)}))


def _named(**modules: nn.Module) -> nn.Sequential:
    sequence = nn.Sequential()
    for name, module in modules.items():
        sequence.add_module(name, module)
    return sequence


def _heads(width: int) -> int:
    if width < HEAD_CHANNELS or width % HEAD_CHANNELS:
        raise ValueError(f"a width of {width} is not a multiple of {HEAD_CHANNELS}")
    return width // HEAD_CHANNELS
