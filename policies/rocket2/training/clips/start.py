"""The network that a run on clips starts from."""

from __future__ import annotations

from torch import nn

from policies import checkpoints
from policies.checkpoints import CheckpointError
from policies.rocket2.backbone import attach_backbone
from policies.rocket2.fusion import FusionVision
from policies.rocket2.loading import load_network
from policies.rocket2.network import Rocket2Network
from policies.rocket2.settings import PRESETS
from policies.rocket2.training.clips.settings import RANDOM_BACKBONE, ClipSettings
from policies.training.learner import seeded

_PATCH_KERNEL = "patch_embed.proj.weight"
_UNUSED_BY_ROCKET = ("norm.", "fc_norm.", "head.")


def starting_network(settings: ClipSettings) -> Rocket2Network:
    if settings.checkpoint is not None:
        checkpoints.require_trained(path := checkpoints.locate(settings.checkpoint))
        return load_network(path)[0]
    with seeded(settings.seed):
        network = Rocket2Network(PRESETS[settings.preset or "nano"])
    attach_backbone(network)
    if isinstance(vision := network.vision, FusionVision):
        _load_backbone(vision.view_backbone, settings.view_backbone, "--view-backbone")
        _load_backbone(vision.mask_backbone, settings.mask_backbone, "--mask-backbone")
    return network


def _load_backbone(vit: nn.Module, source: str, flag: str) -> None:
    if source == RANDOM_BACKBONE:
        return
    try:
        path = checkpoints.locate(source)
    except CheckpointError as error:
        advice = f"Give {flag} a folder with its {checkpoints.WEIGHTS_FILE}, or {RANDOM_BACKBONE}."
        raise CheckpointError(source, f"{error.cause} {advice}") from error
    file = path if path.is_file() else path / checkpoints.WEIGHTS_FILE
    tensors = {
        name: tensor
        for name, tensor in checkpoints.read_tensors(file).items()
        if not name.startswith(_UNUSED_BY_ROCKET)
    }
    if _PATCH_KERNEL in tensors and vit.state_dict()[_PATCH_KERNEL].shape[1] == 1:
        # As timm adapts a colour model to one channel: a mask then reads as a grey image.
        tensors[_PATCH_KERNEL] = tensors[_PATCH_KERNEL].sum(1, keepdim=True)
    checkpoints.assign_weights(vit, tensors, file)
