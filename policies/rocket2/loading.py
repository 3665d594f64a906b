"""Builds a network from our checkpoints, or from the release's hub and Lightning files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from policies.blocks.released import Layout, take_tensor, temporal_size, vit_size
from policies.checkpoints import count_parts
from policies.rocket2.backbone import attach_backbone
from policies.rocket2.network import EMBEDDED_BUTTONS, Rocket2Network
from policies.rocket2.settings import FusionSettings, Rocket2Settings

POLICY_NAME = "rocket2"

# Our names: the release's, as regular expressions.
_RELEASED_NAMES = {
    r"^vision\.layers": "view_resampler.layers",
    r"^vision\.aux_head": "aux_vis_head",
    r"^vision\.": "",
    r"^previous_action\.camera": "action_embedding_layer.camera_layer",
}


def _take(name: str, shape: torch.Size, released: dict[str, Tensor]) -> Tensor:
    if name == "previous_action.buttons":
        keys = (f"act_{button.replace('.', '_')}" for button in EMBEDDED_BUTTONS)
        rows = [released.pop(f"action_embedding_layer.binary_layers.{key}.weight") for key in keys]
        return torch.stack(rows)
    if name == "previous_action.unknown":
        return released.pop("dropout_embedding", torch.zeros(shape)).flatten()
    return take_tensor(name, released, _RELEASED_NAMES)


def _read_settings(config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Rocket2Settings:
    _, view_tokens, width = tensors["view_cls_tokens"].shape
    heads, temporal_layers, window_tokens = temporal_size(tensors)
    use_prev_action = count_parts(tensors, "action_embedding_layer.") > 0
    return Rocket2Settings(
        vision=FusionSettings(
            view=vit_size(tensors, "view_backbone"),
            mask=vit_size(tensors, "mask_backbone"),
            layers=count_parts(tensors, "view_resampler.layers."),
            view_tokens=view_tokens,
        ),
        width=width,
        heads=heads,
        temporal_layers=temporal_layers,
        memory_steps=window_tokens // (view_tokens + 1 + use_prev_action),
        use_prev_action=use_prev_action,
    )


_LAYOUT = Layout(
    POLICY_NAME, "ROCKET-2", "view_backbone", Rocket2Settings, Rocket2Network, _read_settings, _take
)


def load_network(path: Path) -> tuple[Rocket2Network, Path]:
    """Return the network in a folder or a Lightning file, and the file of its weights."""
    network, weights_file = _LAYOUT.load(path)
    attach_backbone(network)
    return network, weights_file
