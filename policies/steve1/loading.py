"""Reads STEVE-1 from the authors' files, MineStudio's layout or our checkpoints, and writes ours.

Ours has MineStudio's three parts in one file, with the temperature and the guidance beside it.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from policies import checkpoints
from policies.blocks.released import tensors_under
from policies.checkpoints import CheckpointError
from policies.mineclip import TOKENIZER_HUB_ID, MineCLIP
from policies.sampling import check_not_negative
from policies.steve1.network import Prior, Steve1Network
from policies.vpt import released
from policies.vpt.loading import STEVE1_LAYER, network_from_release

POLICY_NAME = "steve1"
RELEASE = "CraftJarvis/MineStudio_STEVE-1.official"

# That of the authors' scripts for text, and that of MineStudio's tutorial.
_AUTHORS_GUIDANCE, _MINESTUDIO_GUIDANCE = 6.0, 4.0


@dataclass(frozen=True)
class Checkpoint:
    """STEVE-1's parts. Without MineCLIP it takes only embeddings, and without a prior no text.

    Attributes:
        guidance: the default.
        files: the policy's weights, and then any other file that was read.
    """

    network: Steve1Network
    prior: Prior | None
    mineclip: MineCLIP | None
    guidance: float
    files: tuple[Path, ...]


def is_release(path: Path) -> bool:
    """Tell whether a file or a folder holds STEVE-1, reading no weights."""
    return f"{STEVE1_LAYER}weight" in released.tensor_names(path)


def load_checkpoint(
    path: Path,
    prior_file: Path | None,
    mineclip_file: Path | None,
    device: torch.device,
    tokenizer: str | Path | None,
) -> Checkpoint:
    """A part's file, if it is not given, is looked for beside the authors' weights."""
    release, guidance = _read(path)
    file, network = release.weights_file, _network(release)
    if file.suffix == released.WEIGHTS_SUFFIX:
        prior_file = prior_file or _beside(file, "prior", "steve1_prior.pt", "*prior*.pt")
        mineclip_file = mineclip_file or _beside(file, "mineclip", "attn.pth", "*.pth")
    has_tokenizer = any(file.with_name(x).is_file() for x in ("tokenizer.json", "vocab.json"))
    tokenizer = tokenizer or (file.parent if has_tokenizer else TOKENIZER_HUB_ID)
    prior = mineclip = None
    if prior_file:
        content = checkpoints.read_torch_file(prior_file)
        prior = _prior(content if isinstance(content, Mapping) else {}, network, prior_file)
    elif stored := tensors_under("prior.", release.tensors):
        prior = _prior(stored, network, file)
    if mineclip_file:
        mineclip = MineCLIP.load(mineclip_file, device, tokenizer)
    elif stored := tensors_under("mineclip.", release.tensors):
        mineclip = MineCLIP.from_tensors(stored, file, device, tokenizer)
    if mineclip and mineclip.feature_size != network.goal_size:
        cause = (
            f"MineCLIP gives {mineclip.feature_size} values, and STEVE-1 takes {network.goal_size}."
        )
        raise CheckpointError(mineclip_file or file, cause)
    model_file = release.settings_file if release.settings_file.suffix == ".model" else None
    files = file, *filter(None, (model_file, prior_file, mineclip_file))
    return Checkpoint(network, prior and prior.to(device), mineclip, guidance, files)


def save_checkpoint(checkpoint: Checkpoint, temperature: float, folder: str | Path) -> None:
    parts = {
        "net.": checkpoint.network.vpt,
        STEVE1_LAYER: checkpoint.network.goal_layer,
        "prior.": checkpoint.prior,
        "mineclip.": checkpoint.mineclip,
    }
    tensors = {
        prefix + name: tensor
        for prefix, part in parts.items()
        if part is not None
        for name, tensor in part.state_dict().items()
    }
    settings = {"temperature": temperature, "guidance": checkpoint.guidance}
    checkpoints.write_checkpoint(folder, POLICY_NAME, {"settings": settings}, tensors)


def _read(path: Path) -> tuple[released.Release, float]:
    if not released.is_ours(path):
        release = released.read_release(path)
        is_authors = release.weights_file.suffix == released.WEIGHTS_SUFFIX
        return release, _AUTHORS_GUIDANCE if is_authors else _MINESTUDIO_GUIDANCE
    config, config_file = checkpoints.read_config(path), path / checkpoints.CONFIG_FILE
    if config["policy"] != POLICY_NAME:
        raise CheckpointError(config_file, f"it is a {config['policy']!r} policy, not STEVE-1.")
    temperature, guidance = (
        released.entry(config, "settings", x) for x in ("temperature", "guidance")
    )
    try:
        check_not_negative("guidance", guidance)
    except ValueError as error:
        raise CheckpointError(config_file, f"its {error}") from error
    tensors = checkpoints.read_tensors(file := path / checkpoints.WEIGHTS_FILE)
    return released.Release(file, tensors, config_file, temperature), guidance


def _network(release: released.Release) -> Steve1Network:
    own = tensors_under(STEVE1_LAYER, release.tensors)
    if "weight" not in own or own["weight"].ndim != 2:
        cause = f"it has no matrix {STEVE1_LAYER}weight, so it is not STEVE-1."
        raise CheckpointError(release.weights_file, cause)
    rest = {name: x for name, x in release.tensors.items() if not name.startswith(STEVE1_LAYER)}
    vpt = network_from_release(replace(release, tensors=rest))
    goal_layer = nn.Linear(own["weight"].shape[1], vpt.settings.width, device="meta")
    checkpoints.assign_weights(goal_layer, own, release.weights_file)
    return Steve1Network(vpt, goal_layer)


def _prior(stored: Mapping[str, Tensor], network: Steve1Network, file: Path) -> Prior:
    decoder = tensors_under("decoder.", stored)
    first = decoder.get("0.weight", torch.empty(0))
    if first.ndim != 2 or first.shape[1] < network.goal_size:
        cause = f"it has no decoder.0.weight for goals of {network.goal_size}, as the prior must."
        raise CheckpointError(file, cause)
    with torch.device("meta"):
        prior = Prior(network.goal_size, len(first), first.shape[1] - network.goal_size)
    checkpoints.assign_weights(prior.decoder, decoder, file)
    return prior.eval().requires_grad_(False)


def _beside(weights: Path, option: str, released_name: str, pattern: str) -> Path | None:
    if (named := weights.with_name(released_name)).is_file():
        return named
    # macOS leaves a hidden "._" twin beside each file that it copies.
    found = sorted(x for x in weights.parent.glob(pattern) if not x.name.startswith("."))
    if len(found) > 1:
        names = ", ".join(file.name for file in found)
        raise CheckpointError(weights, f"say with {option}= which of these goes with it: {names}.")
    return next(iter(found), None)
