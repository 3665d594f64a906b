"""The network that a run starts from."""

from __future__ import annotations

from dataclasses import replace

from torch import Tensor
from torch.nn import functional as F

from policies import checkpoints
from policies.blocks.vit import ViT
from policies.checkpoints import CheckpointError
from policies.rocket2.backbone import attach_backbone, load_timm_weights
from policies.rocket2.fusion import FusionVision
from policies.rocket2.loading import load_network
from policies.rocket2.network import Rocket2Network
from policies.rocket2.settings import PRESETS, FusionSettings
from policies.training.trainer import seeded

RANDOM_BACKBONE = "random"
#: The two ViTs that the release was trained from.
VIEW_BACKBONE = "timm/vit_base_patch16_224.dino"
MASK_BACKBONE = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"


def starting_network(
    checkpoint: str | None,
    preset: str,
    seed: int,
    view_backbone: str = VIEW_BACKBONE,
    mask_backbone: str = MASK_BACKBONE,
) -> Rocket2Network:
    """Return a checkpoint's network, or else a new one on its pretrained backbones."""
    if checkpoint is not None:
        checkpoints.require_trained(path := checkpoints.locate(checkpoint))
        return load_network(path)[0]
    with seeded(seed):
        network = Rocket2Network(PRESETS[preset])
    attach_backbone(network)
    if isinstance(vision := network.vision, FusionVision) and not network.settings.vision.backbone:
        _load_backbone(vision.view_backbone, view_backbone, "--view-backbone", vision.grid_size)
        _load_backbone(vision.mask_backbone, mask_backbone, "--mask-backbone", vision.grid_size)
    return network


def grown(
    network: Rocket2Network, layers: int, detail_width: int | None, seed: int
) -> Rocket2Network:
    """Return a network with more context layers, which begin as no change, or with a detail."""
    vision = network.settings.vision
    if not (isinstance(vision, FusionSettings) and vision.patch_width):
        raise ValueError("Only a network with a similarity, such as small, can take more layers.")
    if detail_width and vision.detail_width:
        raise ValueError("This network reads the pixels already, so leave out added_detail.")
    vision = replace(
        vision,
        context_layers=vision.context_layers + layers,
        detail_width=detail_width or vision.detail_width,
    )
    with seeded(seed):
        larger = Rocket2Network(replace(network.settings, vision=vision))
    attach_backbone(larger)
    tensors = larger.state_dict()
    for name, old in network.state_dict().items():  # A layer's new inputs count for nothing.
        tensors[name] = F.pad(old, (0, tensors[name].shape[-1] - old.shape[-1]))
    larger.load_state_dict(tensors)
    return larger


def pretrained_backbones() -> dict[str, Tensor]:
    """Return the two ViTs that ``paper`` starts from, under the release's names."""
    tensors = starting_network(None, "paper", seed=0).vision.state_dict()
    return {
        name.replace("_backbone.", "_backbone.model."): tensor
        for name, tensor in tensors.items()
        if "_backbone." in name
    }


def _load_backbone(vit: ViT, source: str, flag: str, grid_size: tuple[int, int]) -> None:
    if source == RANDOM_BACKBONE:
        return
    try:
        path = checkpoints.locate(source)
    except CheckpointError as error:
        advice = f"Give {flag} a folder with its {checkpoints.WEIGHTS_FILE}, or {RANDOM_BACKBONE}."
        raise CheckpointError(source, f"{error.cause} {advice}") from error
    load_timm_weights(vit, path if path.is_file() else path / checkpoints.WEIGHTS_FILE, grid_size)
