"""Finds the encoder class that a source belongs to."""

from __future__ import annotations

from pathlib import Path

import torch

from policies import checkpoints
from policies.encoders import dino
from policies.encoders.base import Encoder
from policies.encoders.vpt import VPTEncoder
from policies.fast.precision import Precision
from policies.vpt.loading import DEFAULT_SOURCE


def load_encoder(
    source: str | Path | Encoder = DEFAULT_SOURCE,
    device: str | torch.device = "cpu",
    precision: Precision = "float32",
) -> Encoder:
    """Open ``"vpt-nano"``, ``"dino"``, or the files or hub id of any VPT or DINOv2.

    An encoder is returned as it is, on its own device and at its own precision.
    """
    if isinstance(source, Encoder):
        return source
    if source == dino.PRESET_NAME and _is_from_transformers(Path(source)):
        checkpoints.require_unshadowed(dino.PRESET_NAME, dino.PRESET_HUB_ID)
    if source == dino.PRESET_NAME or _is_from_transformers(checkpoints.locate(source)):
        return dino.DinoEncoder.load(source, device, precision)
    return VPTEncoder.load(source, device, precision)


def _is_from_transformers(path: Path) -> bool:
    if not (path / checkpoints.CONFIG_FILE).is_file():
        return False
    config = checkpoints.read_config(path)
    return "model_type" in config and "policy_kwargs" not in config
