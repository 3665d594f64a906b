"""Builds a network from our checkpoints, or from the release's hub and Lightning files."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from policies import checkpoints
from policies.blocks.temporal import RELATIVE_BASIS_SIZE
from policies.blocks.vit import ViTSize
from policies.checkpoints import CheckpointError
from policies.rocket2.network import EMBEDDED_BUTTONS, Rocket2Network
from policies.rocket2.settings import FusionSettings, Rocket2Settings

POLICY_NAME = "rocket2"

# The backbone's name fixes the RGB normalisation, which the tensors cannot tell.
_DINO_BACKBONES = ("vit_base_patch16_224.dino", "vit_small_patch16_224.dino")
_NOT_NEEDED_TO_ACT = ("value_head.", "dropout_embedding")
# Our names: the release's, as regular expressions. All others are the same.
_RELEASED_NAMES = {
    r"^vision\.(view|mask)_backbone\.": r"\1_backbone.model.",
    r"^vision\.(layers\.\d+)\.qkv\.": r"view_resampler.\1.self_attn.in_proj_",
    r"^vision\.(layers\.\d+)\.out_proj": r"view_resampler.\1.self_attn.out_proj",
    r"^vision\.layers": "view_resampler.layers",
    r"^vision\.aux_head": "aux_vis_head",
    r"^vision\.": "",
    r"^previous_action\.camera": "action_embedding_layer.camera_layer",
    r"^action_head\.(\w+)": r"pi_head.\1.linear_layer",
}


def load_network(path: Path) -> tuple[Rocket2Network, Path]:
    """Return the network in a folder or a Lightning file, and the file that held its weights."""
    if path.is_file():
        return _released_network(*_read_lightning(path), path), path
    config = checkpoints.read_config(path)
    config_file, file = path / checkpoints.CONFIG_FILE, path / checkpoints.WEIGHTS_FILE
    if "policy" not in config:
        return _released_network(config, checkpoints.read_tensors(file), file), file
    if config["policy"] != POLICY_NAME:
        raise CheckpointError(config_file, f"it is a {config['policy']!r} policy, not ROCKET-2.")
    return checkpoints.read_network(path, config, Rocket2Settings, Rocket2Network)


def _skeleton(settings: Rocket2Settings) -> Rocket2Network:
    """Return a network with shapes and no values, so none can be left random."""
    with torch.device("meta"):
        return Rocket2Network(settings)


def _read_lightning(file: Path) -> tuple[Mapping[str, Any], dict[str, Tensor]]:
    if file.suffix == ".safetensors":
        raise CheckpointError(file, f"name it {checkpoints.WEIGHTS_FILE}, beside its config.json.")
    content = checkpoints.read_torch_file(file)
    try:
        config, tensors = dict(content["hyper_parameters"]["model"]), dict(content["state_dict"])
    except (KeyError, TypeError, IndexError, ValueError) as error:
        cause = "it is not a Lightning checkpoint with hyper_parameters.model and state_dict."
        raise CheckpointError(file, cause) from error
    prefix = checkpoints.LIGHTNING_PREFIX
    return config, {name.removeprefix(prefix): x for name, x in tensors.items()}


def _released_network(
    config: Mapping[str, Any], released: dict[str, Tensor], file: Path
) -> Rocket2Network:
    backbone = str(config.get("view_backbone", _DINO_BACKBONES[0]))
    if backbone.removeprefix("timm/") not in _DINO_BACKBONES:
        raise CheckpointError(file, f"its view backbone {backbone!r} is not a DINO ViT/16.")
    unused = dict(released)
    try:
        network = _skeleton(_settings_from_shapes(released))
        tensors = {name: _take(name, like, unused) for name, like in network.state_dict().items()}
    except KeyError as error:
        cause = f"the ROCKET-2 tensor {error.args[0]} is missing. Is this another model?"
        raise CheckpointError(file, cause) from error
    except (ValueError, IndexError, RuntimeError) as error:
        raise CheckpointError(file, f"mismatched tensors ({error})") from error
    checkpoints.assign_weights(network, tensors, file)
    if leftovers := [name for name in unused if not name.startswith(_NOT_NEEDED_TO_ACT)]:
        warnings.warn(f"{file} has tensors that ROCKET-2 does not use: {leftovers}", stacklevel=4)
    return network


def _take(name: str, like: Tensor, released: dict[str, Tensor]) -> Tensor:
    """Remove and return the released tensor that we keep under this name."""
    if name == "previous_action.buttons":
        keys = (f"act_{button.replace('.', '_')}" for button in EMBEDDED_BUTTONS)
        rows = [released.pop(f"action_embedding_layer.binary_layers.{key}.weight") for key in keys]
        return torch.stack(rows)
    if name == "previous_action.unknown":
        return released.pop("dropout_embedding", torch.zeros(like.shape)).flatten()
    for pattern, replacement in _RELEASED_NAMES.items():
        name = re.sub(pattern, replacement, name)
    tensor = released.pop(name)
    return tensor.flatten(1) if name.startswith("updim_") else tensor  # These are 1x1 convolutions.


def _settings_from_shapes(tensors: Mapping[str, Tensor]) -> Rocket2Settings:
    def count(prefix: str) -> int:
        return checkpoints.count_parts(tensors, prefix)

    def vit(prefix: str) -> ViTSize:
        mlp_width, width = tensors[f"{prefix}.model.blocks.0.mlp.fc1.weight"].shape
        return ViTSize(width, count(f"{prefix}.model.blocks."), mlp_width)

    _, view_tokens, width = tensors["view_cls_tokens"].shape
    attention = "recurrent.blocks.0.r.orc_block"
    use_prev_action = count("action_embedding_layer.") > 0
    return Rocket2Settings(
        vision=FusionSettings(
            view=vit("view_backbone"),
            mask=vit("mask_backbone"),
            layers=count("view_resampler.layers."),
            view_tokens=view_tokens,
        ),
        width=width,
        heads=len(tensors[f"{attention}.r_layer.weight"]) // RELATIVE_BASIS_SIZE,
        temporal_layers=count("recurrent.blocks."),
        memory_steps=tensors[f"{attention}.b_nd"].shape[1] // (view_tokens + 1 + use_prev_action),
        use_prev_action=use_prev_action,
    )
