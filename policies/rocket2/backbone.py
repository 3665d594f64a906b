"""The frozen backbones that a checkpoint names and does not hold. Loading fetches them."""

from __future__ import annotations

import contextlib
import functools
import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from envwrappers.runtime.identity import file_digest
from policies import checkpoints
from policies.blocks.vit import ViT, normalised_rgb
from policies.checkpoints import CheckpointError
from policies.hub_models import import_transformers, load_dinov2
from policies.rocket2.fusion import FusionVision
from policies.rocket2.network import Rocket2Network
from policies.rocket2.settings import BackboneSettings, FusionSettings, PointerSettings

_IN_POINTER, _IN_FUSION = "vision.backbone.", "vision.view_backbone."
_PATCH_KERNEL = "patch_embed.proj.weight"
_UNUSED_BY_ROCKET = ("norm.", "fc_norm.", "head.")


class Backbone(nn.Module):
    """A pointer's DINOv2: uint8 (image, height, width, 3) into (image, row, column, channel)."""

    survives_int8 = False

    def __init__(self, settings: BackboneSettings, image_size: tuple[int, int]) -> None:
        super().__init__()
        import_transformers()  # Its absence should show before a download.
        folder = checkpoints.locate(settings.source)
        model = load_dinov2(folder)
        _check_is_the_one(folder / checkpoints.WEIGHTS_FILE, settings)
        config = model.config
        if (settings.width, settings.patch_pixels) != (config.hidden_size, config.patch_size) or (
            not 0 < settings.blocks <= config.num_hidden_layers
        ):
            raise CheckpointError(folder, f"its sizes do not fit {settings}.")
        model.encoder.layer = model.encoder.layer[: settings.blocks]
        # The model's own last norm is scaled for its last block.
        model.layernorm = nn.LayerNorm(settings.width, elementwise_affine=False)
        self.model = model.requires_grad_(False)
        _fix_positions(model.embeddings, image_size, settings.patch_pixels)
        self._patch_pixels = settings.patch_pixels

    @torch.no_grad()
    def forward(self, views: Tensor) -> Tensor:
        rows, columns = (side // self._patch_pixels for side in views.shape[1:3])
        tokens = self.model(pixel_values=normalised_rgb(views)).last_hidden_state
        return tokens[:, -rows * columns :].unflatten(1, (rows, columns))


def _fix_positions(embeddings: Any, image_size: tuple[int, int], patch_pixels: int) -> None:
    """Stretch the position embedding to the images' size now, and not at every call."""
    width, height = image_size
    tokens = 1 + (width // patch_pixels) * (height // patch_pixels)
    like = torch.empty(1, tokens, embeddings.position_embeddings.shape[-1])
    stretched = embeddings.interpolate_pos_encoding(like, height, width)
    embeddings.position_embeddings = nn.Parameter(stretched, requires_grad=False)
    embeddings.interpolate_pos_encoding = functools.partial(_stored_positions, embeddings)


def _stored_positions(embeddings: Any, *_: object) -> Tensor:
    return embeddings.position_embeddings


def attach_backbone(network: Rocket2Network) -> None:
    """Load the backbone that the network's settings name, if they name one."""
    vision = network.settings.vision
    if isinstance(vision, PointerSettings) and vision.backbone:
        network.vision.backbone = Backbone(vision.backbone, vision.image_size)
    elif isinstance(vision, FusionSettings) and vision.backbone:
        _check_is_the_one(file := _weights_file(vision.backbone), vision.backbone)
        fusion = network.vision
        assert isinstance(fusion, FusionVision)
        with torch.device("meta"):
            vit = ViT(vision.view, 3, vision.image_size)
        load_timm_weights(vit, file, fusion.grid_size)
        fusion.view_backbone = vit.requires_grad_(False)


def own_tensors(network: Rocket2Network) -> dict[str, Tensor]:
    """Return what a checkpoint holds."""
    named = (_IN_POINTER, _IN_FUSION) if network.settings.vision.backbone else ()
    return {name: x for name, x in network.state_dict().items() if not name.startswith(named)}


def load_timm_weights(vit: ViT, file: Path, grid_size: tuple[int, int]) -> None:
    """Give a ViT as many blocks of one in timm's layout as it has, fitted to its input."""
    tensors = {
        name: tensor
        for name, tensor in checkpoints.read_tensors(file).items()
        if not name.startswith(_UNUSED_BY_ROCKET)
        and not (name.startswith("blocks.") and int(name.split(".")[1]) >= len(vit.blocks))
    }
    if _PATCH_KERNEL in tensors and vit.state_dict()[_PATCH_KERNEL].shape[1] == 1:
        # As timm adapts a colour model to one channel: a mask then reads as a grey image.
        tensors[_PATCH_KERNEL] = tensors[_PATCH_KERNEL].sum(1, keepdim=True)
    if "pos_embed" in tensors and tensors["pos_embed"].shape != vit.pos_embed.shape:
        first, patches = tensors["pos_embed"].tensor_split([1], dim=1)
        square = patches.mT.unflatten(2, (math.isqrt(patches.shape[1]), -1))
        stretched = F.interpolate(square, grid_size[::-1], mode="bicubic").flatten(2).mT
        tensors["pos_embed"] = torch.cat([first, stretched], dim=1)
    checkpoints.assign_weights(vit, tensors, file)


def _weights_file(settings: BackboneSettings) -> Path:
    """The checksum pins the file, so one that is here already needs no word with the hub."""
    import huggingface_hub

    with contextlib.suppress(ValueError):  # The source is a folder's path, and no hub id.
        cached = huggingface_hub.try_to_load_from_cache(settings.source, checkpoints.WEIGHTS_FILE)
        if isinstance(cached, str):
            return Path(cached)
    return checkpoints.locate(settings.source) / checkpoints.WEIGHTS_FILE


def _check_is_the_one(file: Path, settings: BackboneSettings) -> None:
    if not file.is_file() or file_digest(file) != settings.sha256:
        raise CheckpointError(file, "it is not the backbone that this policy was trained on.")
