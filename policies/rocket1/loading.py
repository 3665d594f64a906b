"""Builds a network from our checkpoints, or from the release's hub and Lightning files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from policies import checkpoints
from policies.blocks.released import Layout, read_lightning, take_tensor, temporal_size, vit_size
from policies.rocket1.network import build_network
from policies.rocket1.settings import Rocket1Settings

POLICY_NAME = "rocket1"
RELEASE = "CraftJarvis/MineStudio_ROCKET-1.12w_EMA"

_TELLTALE_TENSOR = "recurrent.blocks.0.injection.fc.weight"


def is_release(path: Path) -> bool:
    """Tell whether a hub folder or a Lightning file holds ROCKET-1, reading no weights."""
    if path.is_file():
        return _TELLTALE_TENSOR in read_lightning(path, device="meta")[1]
    try:
        with safetensors.safe_open(path / checkpoints.WEIGHTS_FILE, "pt") as file:
            return _TELLTALE_TENSOR in file.keys()  # noqa: SIM118, as it is no mapping.
    except (OSError, safetensors.SafetensorError):
        return False  # Whichever loader comes next says what is wrong with the file.


def _take(name: str, shape: torch.Size, released: dict[str, Tensor]) -> Tensor:
    return take_tensor(name, released, {r"^layers": "pooling.layers"})


def _read_settings(config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> Rocket1Settings:
    nucleus = config.get("nucleus_prob", Rocket1Settings.nucleus)
    heads, temporal_layers, memory_steps = temporal_size(tensors)
    return Rocket1Settings(
        backbone=vit_size(tensors, "backbone"),
        width=len(tensors["updim.weight"]),
        heads=heads,
        temporal_layers=temporal_layers,
        memory_steps=memory_steps,
        nucleus=1.0 if nucleus is None else nucleus,
    )


load_network = Layout(
    POLICY_NAME, "ROCKET-1", "backbone", Rocket1Settings, build_network, _read_settings, _take
).load
