"""The network that a run starts from."""

from __future__ import annotations

from torch import Tensor

from policies import checkpoints
from policies.blocks.vit import ViT
from policies.checkpoints import CheckpointError
from policies.rocket2.backbone import attach_backbone, load_timm_weights
from policies.rocket2.fusion import FusionVision
from policies.rocket2.loading import load_network
from policies.rocket2.network import Rocket2Network
from policies.rocket2.settings import PRESETS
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
