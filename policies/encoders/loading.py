"""Finds the encoder class that a source belongs to."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from policies import checkpoints
from policies.encoders import dino
from policies.encoders.base import Encoder
from policies.encoders.maps import VPT_MAPS_NAME, FusionEncoder, VPTMapEncoder
from policies.encoders.vpt import VPTEncoder
from policies.fast.precision import Precision
from policies.vpt.loading import DEFAULT_SOURCE, load_network


def load_encoder(
    source: str | Path | Encoder = DEFAULT_SOURCE,
    device: str | torch.device = "cpu",
    precision: Precision = "float32",
) -> Encoder:
    """Open ``"vpt-nano"``, ``"vpt-nano-maps"``, ``"small"``, ``"dino"``, or any VPT or DINOv2.

    An encoder is returned as it is, on its own device and at its own precision.
    """
    if isinstance(source, Encoder):
        return source
    if source == VPT_MAPS_NAME:
        checkpoints.require_unshadowed(VPT_MAPS_NAME, "the shipped encoder")
        network = load_network(checkpoints.shipped_folder(DEFAULT_SOURCE))
        return VPTMapEncoder(network, source=VPT_MAPS_NAME, device=device, precision=precision)
    if source == dino.PRESET_NAME and _is_from_transformers(Path(source)):
        checkpoints.require_unshadowed(dino.PRESET_NAME, dino.PRESET_HUB_ID)
    if source == dino.PRESET_NAME or _is_from_transformers(path := checkpoints.locate(source)):
        return dino.DinoEncoder.load(source, device, precision)
    if _config_in(path).get("policy") == "rocket2":
        return FusionEncoder.load(path, device, precision)
    return VPTEncoder.load(source, device, precision)


def _config_in(path: Path) -> dict[str, Any]:
    return checkpoints.read_config(path) if (path / checkpoints.CONFIG_FILE).is_file() else {}


def _is_from_transformers(path: Path) -> bool:
    config = _config_in(path)
    return "model_type" in config and "policy_kwargs" not in config
