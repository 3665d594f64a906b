"""STEVE-1's two networks. Parameter names follow the released files."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from policies.blocks.temporal import Memory
from policies.prompted import PromptedNetwork
from policies.vpt.network import VPTNetwork


class Steve1Network(PromptedNetwork):
    """VPT, with a linear map of the goal's embedding added to each frame's."""

    def __init__(self, vpt: VPTNetwork, goal_layer: nn.Linear) -> None:
        super().__init__()
        self.vpt, self.goal_layer = vpt, goal_layer
        self.goal_size = goal_layer.in_features

    def resize(self, frames: np.ndarray) -> np.ndarray:
        return self.vpt.resize(frames)

    def embed(self, frames: Tensor) -> Tensor:
        return self.vpt.embed(frames)

    def decode(
        self, embedded: Tensor, codes: Tensor, memory: Memory | None
    ) -> tuple[tuple[Tensor, Tensor], Memory]:
        latent, memory = self.vpt.remember(embedded + self.goal_layer(codes)[:, None], memory)
        return self.vpt.head(latent), memory


class Prior(nn.Module):
    """Turns a text's feature into a clip's, which is the only kind of goal that the policy knows.

    It is a conditional VAE's decoder. The encoder serves only to train it.
    """

    def __init__(self, goal_size: int, hidden_size: int, noise_size: int) -> None:
        super().__init__()
        self.noise_size = noise_size
        self.decoder = nn.Sequential(
            *(nn.Linear(noise_size + goal_size, hidden_size), nn.LayerNorm(hidden_size), nn.ReLU()),
            *(nn.Linear(hidden_size, hidden_size), nn.LayerNorm(hidden_size), nn.ReLU()),
            nn.Linear(hidden_size, goal_size),
        )

    def forward(self, text_feature: Tensor, noise: Tensor) -> Tensor:
        return self.decoder(torch.cat([noise, text_feature], dim=-1))
