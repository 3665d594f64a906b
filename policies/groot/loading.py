"""Builds a network from our checkpoints, or from MineStudio's hub and Lightning files."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from policies.blocks.released import Layout, take_tensor, temporal_size, tensors_under, vit_size
from policies.blocks.vit import ViTSize
from policies.checkpoints import CheckpointError, count_parts
from policies.groot.network import GrootNetwork
from policies.groot.settings import GrootSettings
from policies.groot.small import SmallGrootNetwork
from policies.vpt.released import entry, tensor_names

POLICY_NAME = "groot"
RELEASE = "CraftJarvis/MineStudio_GROOT.18w_EMA"

AnyGrootNetwork = GrootNetwork | SmallGrootNetwork

_BACKBONES = tuple(
    f"vit_{size}_clip_224.openai" for size in ("base_patch32", "base_patch16", "large_patch14")
)
_NOT_NEEDED_TO_ACT = ("value_head.", "image_encoder.", "video_encoder.encode_dist.encode_log_var.")
_MINESTUDIO_PART, _PART_OF_2023 = "video_encoder.", "net.condition_encoder."
# Our names: the release's, as regular expressions.
_NAMES = {
    r"^(pooling|encode_video)": r"video_encoder.\1",
    r"^encode_mu": "video_encoder.encode_dist.encode_mu",
    r"^(recurrent|lastlayer|final_ln)": r"decoder.\1",
}


def is_release(path: Path) -> bool:
    """Tell whether a file or a folder holds either released GROOT, reading no weights."""
    return any(name.startswith((_MINESTUDIO_PART, _PART_OF_2023)) for name in tensor_names(path))


def load_network(path: Path) -> tuple[AnyGrootNetwork, Path]:
    """Return the network in a folder or a Lightning file, and the file of its weights."""
    if any(name.startswith(_PART_OF_2023) for name in tensor_names(path)):
        cause = (
            "it is the 2023 GROOT, on EfficientNet, which is another network and is not "
            f"supported. Use MineStudio's layout, such as {RELEASE}."
        )
        raise CheckpointError(path, cause)
    return _LAYOUT.load(path)


def _build(settings: GrootSettings) -> AnyGrootNetwork:
    if isinstance(settings.backbone, ViTSize):
        return GrootNetwork(settings, settings.backbone)
    return SmallGrootNetwork(settings, settings.backbone)


def _take(name: str, shape: torch.Size, released: dict[str, Tensor]) -> Tensor:
    return take_tensor(name, released, _NAMES)


def _read_settings(config: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> GrootSettings:
    width = len(tensors[f"{_MINESTUDIO_PART}encode_dist.encode_mu.weight"])
    heads, temporal_layers, memory_steps = temporal_size(tensors_under("decoder.", tensors))
    return GrootSettings(
        backbone=vit_size(tensors, "backbone"),
        patch_pixels=tensors["backbone.model.patch_embed.proj.weight"].shape[-1],
        width=width,
        frame_layers=count_parts(tensors, "video_encoder.pooling.layers."),
        video_layers=count_parts(tensors, "video_encoder.encode_video.layers."),
        # No shape tells these two.
        video_heads=entry(config, "video_encoder_kwargs", "num_heads", default=8),
        reference_frames=entry(config, "decoder_kwargs", "timesteps", default=128),
        fuser_layers=count_parts(tensors, "fuser.layers."),
        heads=heads,
        temporal_layers=temporal_layers,
        memory_steps=memory_steps,
    )


_LAYOUT: Layout[GrootSettings, AnyGrootNetwork] = Layout(
    POLICY_NAME,
    "GROOT-1",
    "backbone",
    GrootSettings,
    _build,
    _read_settings,
    _take,
    backbones=_BACKBONES,
    backbone_kind=f"one of OpenAI's CLIP ViTs, {', '.join(_BACKBONES)}",
    not_needed_to_act=_NOT_NEEDED_TO_ACT,
)
