"""ROCKET-2 run the way its release runs it, as the baseline of the speed benchmark.

At every step the goal is encoded again, the fusion computes all its tokens, and the memory is
rebuilt by concatenation. It uses torch's stock float32 kernels and fused attention, reads tensors
by the release's names, and shares no code with the policy.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from benchmarks.performance.speed.release_weights import KEYS, RELATIVE_BASIS_SIZE, SIDE_PIXELS

_INTERACTION_IDS = (-1, 0, 2, 3, 4, 5, 6)
_VIT_HEAD_SIZE = 64
_PARAMETERS = ("weight", "bias")


class ReleasedRocket2:
    """One environment's policy, from the tensors of a checkpoint that embeds the last action."""

    def __init__(self, tensors: Mapping[str, Tensor], device: str = "cpu") -> None:
        self._device = device
        self._tensors = {name: tensor.to(device) for name, tensor in tensors.items()}
        first = "recurrent.blocks.0.r.orc_block"
        self._heads = len(tensors[f"{first}.r_layer.weight"]) // RELATIVE_BASIS_SIZE
        self._window = tensors[f"{first}.b_nd"].shape[1]
        # As in the release, the memory is always a whole window, whose empty slots are masked.
        empty = torch.zeros(1, self._window, len(tensors["final_ln.weight"]), device=device)
        self._memory = dict.fromkeys(self._parts("recurrent.blocks"), (empty, empty))
        self._filled = 0

    @torch.inference_mode()
    def infer(self, obs: Mapping[str, Any], previous: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Advance by one step. The outputs are named and ordered as the policy's are."""
        interaction = self._tensors["interaction.weight"][_INTERACTION_IDS[obs["interaction"]] + 1]
        others = torch.stack([interaction, self._embed(previous)])
        x = torch.cat([self._fuse(obs), others[None]], dim=1)
        for block in self._memory:
            x = self._remember(block, x)
        self._filled = min(self._window, self._filled + x.shape[1])
        x = self._linear("lastlayer.layer", self._norm("lastlayer.norm", x.relu()))
        z = self._norm("final_ln", x.relu())[0]
        aux = self._linear("aux_vis_head", z[-3])
        outputs = {
            "buttons_logp": self._linear("pi_head.buttons.linear_layer", z[-1]).log_softmax(-1),
            "camera_logp": self._linear("pi_head.camera.linear_layer", z[-1]).log_softmax(-1),
            "visibility": aux[0].sigmoid(),
            "point": aux[1:3].flip(0),
            "bbox": aux[3:],
        }
        return {name: output.cpu().numpy() for name, output in outputs.items()}

    def _fuse(self, obs: Mapping[str, Any]) -> Tensor:
        frame, goal = (self._vit("view", self._rgb(obs[key])) for key in ("pov", "goal_view"))
        mask = self._vit("mask", self._resized(obs["goal_mask"]).float()[None, None])
        learned = self._tensors["view_cls_tokens"]
        goal = self._linear("updim_cross", torch.cat([goal, mask], dim=-1))
        x = torch.cat([learned, self._linear("updim_obs", frame), goal], dim=1)
        for layer in self._parts("view_resampler.layers"):
            weight, bias = (self._tensors[f"{layer}.self_attn.in_proj_{n}"] for n in _PARAMETERS)
            q, k, v = F.linear(x, weight, bias).chunk(3, -1)
            attended = _attend(q, k, v, self._heads)
            attended = self._linear(f"{layer}.self_attn.out_proj", attended)
            x = self._norm(f"{layer}.norm1", x + attended)
            hidden = self._linear(f"{layer}.linear1", x).relu()
            x = self._norm(f"{layer}.norm2", x + self._linear(f"{layer}.linear2", hidden))
        return x[:, : learned.shape[1]]

    def _vit(self, kind: str, image: Tensor) -> Tensor:
        vit = f"{kind}_backbone.model"
        weight, bias = (self._tensors[f"{vit}.patch_embed.proj.{name}"] for name in _PARAMETERS)
        patches = F.conv2d(image, weight, bias, stride=weight.shape[-1]).flatten(2).mT
        x = torch.cat([self._tensors[f"{vit}.cls_token"], patches], dim=1)
        x = x + self._tensors[f"{vit}.pos_embed"]
        for block in self._parts(f"{vit}.blocks"):
            qkv = self._linear(f"{block}.attn.qkv", self._norm(f"{block}.norm1", x, 1e-6))
            q, k, v = qkv.chunk(3, -1)
            attended = _attend(q, k, v, x.shape[-1] // _VIT_HEAD_SIZE)
            x = x + self._linear(f"{block}.attn.proj", attended)
            hidden = self._linear(f"{block}.mlp.fc1", self._norm(f"{block}.norm2", x, 1e-6))
            x = x + self._linear(f"{block}.mlp.fc2", F.gelu(hidden))
        return x[:, 1:]

    def _embed(self, action: Mapping[str, Any]) -> Tensor:
        camera = torch.tensor(np.asarray(action["camera"], np.float32), device=self._device)
        token = self._linear("action_embedding_layer.camera_layer", camera)
        for key in KEYS:
            rows = self._tensors[f"action_embedding_layer.binary_layers.act_{key}.weight"]
            token = token + rows[int(action.get(key.replace("_", "."), 0))]
        return token

    def _remember(self, block: str, x: Tensor) -> Tensor:
        attention, window, count = f"{block}.r.orc_block", self._window, x.shape[1]
        u = self._norm(f"{block}.pre_r_ln", x)
        q, k, v, r = (self._linear(f"{attention}.{name}_layer", u) for name in "qkvr")
        k, v = (torch.cat(pair, dim=1) for pair in zip(self._memory[block], (k, v), strict=True))
        self._memory[block] = k[:, -window:], v[:, -window:]
        positions = torch.arange(-window, count, device=self._device)
        distance = positions[window:, None] - positions
        visible = (distance >= 0) & (distance < window) & (positions >= -self._filled)
        bias = _by_head(r, self._heads) @ self._tensors[f"{attention}.b_nd"]
        bias = bias.take_along_dim(distance.clamp(0, window - 1)[None, None], dim=-1)
        bias = bias.masked_fill(~visible, -torch.inf)
        attended = _attend(q, k, v, self._heads, attn_mask=bias, scale=self._heads / x.shape[-1])
        y = u + self._linear(f"{attention}.proj_layer", attended)
        hidden = self._linear(f"{block}.mlp0.layer", self._norm(f"{block}.mlp0.norm", y)).relu()
        return y + self._linear(f"{block}.mlp1.layer", hidden)

    def _rgb(self, view: np.ndarray) -> Tensor:
        mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).to(self._device)
        return ((self._resized(view) / 255 - mean) / std).permute(2, 0, 1)[None]

    def _resized(self, image: np.ndarray) -> Tensor:
        return torch.from_numpy(cv2.resize(image, (SIDE_PIXELS, SIDE_PIXELS))).to(self._device)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        weight = self._tensors[f"{name}.weight"].flatten(1)
        return F.linear(x, weight, self._tensors.get(f"{name}.bias"))

    def _norm(self, name: str, x: Tensor, eps: float = 1e-5) -> Tensor:
        weight, bias = (self._tensors[f"{name}.{part}"] for part in _PARAMETERS)
        return F.layer_norm(x, weight.shape, weight, bias, eps)

    def _parts(self, prefix: str) -> list[str]:
        names = (name for name in self._tensors if name.startswith(prefix))
        count = len({name.removeprefix(prefix).split(".")[1] for name in names})
        return [f"{prefix}.{number}" for number in range(count)]


def _by_head(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def _attend(q: Tensor, k: Tensor, v: Tensor, heads: int, **options: Any) -> Tensor:
    q, k, v = (_by_head(x, heads) for x in (q, k, v))
    return F.scaled_dot_product_attention(q, k, v, **options).transpose(1, 2).flatten(2)
