"""Frozen networks that turn frames into latents."""

from policies.encoders.base import Encoder
from policies.encoders.dino import DinoEncoder
from policies.encoders.loading import load_encoder
from policies.encoders.vpt import VPTEncoder

__all__ = ["DinoEncoder", "Encoder", "VPTEncoder", "load_encoder"]
