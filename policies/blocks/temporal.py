"""VPT's causal transformer, which ROCKET shares. Parameter names follow the released files."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

RELATIVE_BASIS_SIZE = 10

KeysAndValues = tuple[Tensor, Tensor]


@dataclass(frozen=True)
class Memory:
    """The latest keys and values of each block, at most one window's worth.

    Attributes:
        blocks: keys and values, each (batch, heads, tokens, head size).
        age: (batch,) tokens since each row's episode began. Older ones are hidden.
    """

    blocks: tuple[KeysAndValues, ...]
    age: Tensor

    def forgetting(self, rows: Tensor) -> Memory:
        """Return the memory with new episodes in the rows of a boolean mask."""
        return Memory(self.blocks, self.age.masked_fill(rows, 0))


class NormedLinear(nn.Module):
    """VPT's unit: a norm, a linear map without bias, then ReLU."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(inputs)
        self.layer = nn.Linear(inputs, outputs, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.layer(self.norm(x)))


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_layer = nn.Linear(width, width)
        self.k_layer = nn.Linear(width, width, bias=False)
        self.v_layer = nn.Linear(width, width, bias=False)
        self.r_layer = nn.Linear(width, heads * RELATIVE_BASIS_SIZE)
        self.proj_layer = nn.Linear(width, width)
        self.b_nd = nn.Parameter(0.2 * torch.randn(RELATIVE_BASIS_SIZE, window))

    def forward(
        self, x: Tensor, past: KeysAndValues | None, distance: Tensor, visible: Tensor
    ) -> tuple[Tensor, KeysAndValues]:
        queries, keys, values, relative = (
            layer(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for layer in (self.q_layer, self.k_layer, self.v_layer, self.r_layer)
        )
        if past is not None:
            keys, values = torch.cat([past[0], keys], dim=2), torch.cat([past[1], values], dim=2)
        bias = (relative @ self.b_nd).gather(-1, distance.expand(*queries.shape[:2], -1, -1))
        # VPT divides the scores by the head size, not by its square root.
        mixed = F.scaled_dot_product_attention(
            queries, keys, values, bias.masked_fill(~visible, -torch.inf), scale=1 / keys.shape[-1]
        )
        oldest = max(0, keys.shape[2] - (self.b_nd.shape[1] - 1))
        kept = keys[:, :, oldest:].detach(), values[:, :, oldest:].detach()
        return self.proj_layer(mixed.transpose(1, 2).flatten(2)), kept


class _Injection(nn.Module):
    """ROCKET-1's conditioning: each token is scaled and shifted by what its condition says."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.ff = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width, bias=False),
            nn.GELU(),
            nn.Linear(2 * width, width, bias=False),
        )
        self.fc = nn.Linear(width, 2 * width)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        gain, shift = self.fc(condition + self.ff(condition)).chunk(2, dim=-1)
        return self.norm(x * (1 + gain) + shift)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, window: int, conditioned: bool) -> None:
        super().__init__()
        self.pre_r_ln = nn.LayerNorm(width)
        self.injection = _Injection(width) if conditioned else None
        self.r = nn.ModuleDict({"orc_block": _Attention(width, heads, window)})
        self.mlp0 = NormedLinear(width, 4 * width)
        self.mlp1 = nn.ModuleDict({"layer": nn.Linear(4 * width, width)})

    def forward(
        self,
        x: Tensor,
        past: KeysAndValues | None,
        distance: Tensor,
        visible: Tensor,
        condition: Tensor | None,
    ) -> tuple[Tensor, KeysAndValues]:
        normed = self.pre_r_ln(x)
        if self.injection is not None:
            normed = self.injection(normed, condition)
        attended, kept = self.r["orc_block"](normed, past, distance, visible)
        x = normed + attended  # The skip carries the normalised input.
        return x + self.mlp1["layer"](self.mlp0(x)), kept


class TemporalTransformer(nn.Module):
    """Each token sees itself and the ``window - 1`` tokens before it in its episode."""

    def __init__(
        self, width: int, heads: int, layers: int, window: int, conditioned: bool = False
    ) -> None:
        super().__init__()
        self.window = window
        self.blocks = nn.ModuleList(
            _Block(width, heads, window, conditioned) for _ in range(layers)
        )

    def forward(
        self, x: Tensor, memory: Memory | None, condition: Tensor | None = None
    ) -> tuple[Tensor, Memory]:
        """Run (batch, tokens, width); chunks of any length give the same outputs.

        A transformer that is ``conditioned`` also takes a ``condition`` of that shape.
        """
        batch, count, _ = x.shape
        age = memory.age if memory else torch.zeros(batch, dtype=torch.long, device=x.device)
        remembered = memory.blocks[0][0].shape[2] if memory else 0
        positions = torch.arange(-remembered, count, device=x.device)
        distance = positions[remembered:, None] - positions
        in_episode = positions >= -age[:, None, None, None]
        visible = (distance >= 0) & (distance < self.window) & in_episode
        distance = distance.clamp(0, self.window - 1)
        kept = []
        for index, block in enumerate(self.blocks):
            past = memory.blocks[index] if memory else None
            x, latest = block(x, past, distance, visible, condition)
            kept.append(latest)
        return x, Memory(tuple(kept), age + count)
