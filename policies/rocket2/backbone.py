"""The frozen DINOv2 under a pointer. A checkpoint names it, and loading fetches it."""

from __future__ import annotations

import functools
from typing import Any

import torch
from torch import Tensor, nn

from policies import checkpoints
from policies.blocks.vit import normalised_rgb
from policies.checkpoints import CheckpointError
from policies.hub_models import import_transformers, load_dinov2
from policies.rocket2.network import Rocket2Network
from policies.rocket2.settings import BackboneSettings, PointerSettings

_IN_NETWORK = "vision.backbone."


class Backbone(nn.Module):
    """Turns uint8 (image, height, width, 3) into (image, row, column, channel)."""

    def __init__(self, settings: BackboneSettings, image_size: tuple[int, int]) -> None:
        super().__init__()
        import_transformers()  # Its absence should show before a download.
        folder = checkpoints.locate(settings.source)
        model = load_dinov2(folder)
        if checkpoints.sha256_of(file := folder / checkpoints.WEIGHTS_FILE) != settings.sha256:
            raise CheckpointError(file, "it is not the backbone that this policy was trained on.")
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


def own_tensors(network: Rocket2Network) -> dict[str, Tensor]:
    """Return what a checkpoint holds."""
    return {name: x for name, x in network.state_dict().items() if not name.startswith(_IN_NETWORK)}
