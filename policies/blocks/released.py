"""Opens a ROCKET or GROOT checkpoint: ours, or a release's hub folder or Lightning file."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from policies import checkpoints
from policies.blocks.temporal import RELATIVE_BASIS_SIZE
from policies.blocks.vit import ViTSize
from policies.checkpoints import CheckpointError

_Settings = TypeVar("_Settings")
_Network = TypeVar("_Network", bound=nn.Module)

_DINO_BACKBONES = ("vit_base_patch16_224.dino", "vit_small_patch16_224.dino")
_NOT_NEEDED_TO_ACT = ("value_head.", "dropout_embedding")
_FIRST_ATTENTION = "recurrent.blocks.0.r.orc_block"
# Our names in the shared blocks: the releases', as regular expressions.
_BLOCK_NAMES = {
    r"backbone\.": "backbone.model.",
    r"(layers\.\d+)\.qkv\.": r"\1.self_attn.in_proj_",
    r"(layers\.\d+)\.out_proj": r"\1.self_attn.out_proj",
    r"^action_head\.(\w+)": r"pi_head.\1.linear_layer",
}


@dataclass(frozen=True)
class Layout(Generic[_Settings, _Network]):
    """How one model lies in its files.

    Attributes:
        policy_name: its name in our checkpoints.
        title: its name in messages.
        backbone_key: the entry of the release's settings that names the RGB backbone.
        read_settings: takes the release's settings and tensors.
        take: removes and returns the released tensor for one of our names and shapes.
        backbones: the names that it may have. They fix the RGB normalisation, which the tensors
            cannot tell.
        backbone_kind: what messages call those.
        not_needed_to_act: how the names of the release's other tensors begin.
    """

    policy_name: str
    title: str
    backbone_key: str
    settings_class: type[_Settings]
    build: Callable[[_Settings], _Network]
    read_settings: Callable[[Mapping[str, Any], Mapping[str, Tensor]], _Settings]
    take: Callable[[str, torch.Size, dict[str, Tensor]], Tensor]
    backbones: tuple[str, ...] = _DINO_BACKBONES
    backbone_kind: str = "a DINO ViT/16"
    not_needed_to_act: tuple[str, ...] = _NOT_NEEDED_TO_ACT

    def load(self, path: Path) -> tuple[_Network, Path]:
        """Return the network in a folder or a Lightning file, and the file of its weights."""
        if path.is_file():
            return self._released_network(*read_lightning(path), path), path
        config = checkpoints.read_config(path)
        config_file, file = path / checkpoints.CONFIG_FILE, path / checkpoints.WEIGHTS_FILE
        if "policy" not in config:
            return self._released_network(config, checkpoints.read_tensors(file), file), file
        if config["policy"] != self.policy_name:
            cause = f"it is a {config['policy']!r} policy, not {self.title}."
            raise CheckpointError(config_file, cause)
        return checkpoints.read_network(path, config, self.settings_class, self.build)

    def _released_network(
        self, config: Mapping[str, Any], released: dict[str, Tensor], file: Path
    ) -> _Network:
        backbone = str(config.get(self.backbone_key, self.backbones[0]))
        if backbone.removeprefix("timm/") not in self.backbones:
            cause = f"its view backbone {backbone!r} is not {self.backbone_kind}."
            raise CheckpointError(file, cause)
        unused = dict(released)
        try:
            settings = self.read_settings(config, released)
            with torch.device("meta"):  # Shapes and no values, so none can be left random.
                network = self.build(settings)
            wanted = network.state_dict()
            tensors = {name: self.take(name, like.shape, unused) for name, like in wanted.items()}
        except KeyError as error:
            cause = f"the {self.title} tensor {error.args[0]} is missing. Is this another model?"
            raise CheckpointError(file, cause) from error
        except (ValueError, IndexError, RuntimeError) as error:
            raise CheckpointError(file, f"mismatched tensors or settings ({error})") from error
        checkpoints.assign_weights(network, tensors, file)
        if leftovers := [name for name in unused if not name.startswith(self.not_needed_to_act)]:
            message = f"{file} has tensors that {self.title} does not use: {leftovers}"
            warnings.warn(message, stacklevel=4)
        return network


def read_lightning(file: Path, device: str = "cpu") -> tuple[Mapping[str, Any], dict[str, Tensor]]:
    """Return the model's settings and tensors."""
    if file.suffix == ".safetensors":
        raise CheckpointError(file, f"name it {checkpoints.WEIGHTS_FILE}, beside its config.json.")
    content = checkpoints.read_torch_file(file, device)
    try:
        config, tensors = dict(content["hyper_parameters"]["model"]), dict(content["state_dict"])
    except (KeyError, TypeError, IndexError, ValueError) as error:
        cause = "it is not a Lightning checkpoint with hyper_parameters.model and state_dict."
        raise CheckpointError(file, cause) from error
    prefix = checkpoints.LIGHTNING_PREFIX
    return config, {name.removeprefix(prefix): x for name, x in tensors.items()}


def tensors_under(prefix: str, stored: Mapping[Any, Any]) -> dict[str, Tensor]:
    """Return the tensors whose names begin so, under the rest of their names."""
    return {
        name.removeprefix(prefix): x
        for name, x in stored.items()
        if isinstance(x, Tensor) and str(name).startswith(prefix)
    }


def take_tensor(name: str, released: dict[str, Tensor], renames: Mapping[str, str]) -> Tensor:
    """Remove and return a released tensor. ``renames`` add a model's own to the blocks' names."""
    for pattern, replacement in (*_BLOCK_NAMES.items(), *renames.items()):
        name = re.sub(pattern, replacement, name)
    tensor = released.pop(name)
    is_convolution = name.startswith("updim") and name.endswith("weight")  # Of one pixel.
    return tensor.flatten(1) if is_convolution else tensor


def vit_size(tensors: Mapping[str, Tensor], name: str) -> ViTSize:
    mlp_width, width = tensors[f"{name}.model.blocks.0.mlp.fc1.weight"].shape
    return ViTSize(width, checkpoints.count_parts(tensors, f"{name}.model.blocks."), mlp_width)


def temporal_size(tensors: Mapping[str, Tensor]) -> tuple[int, int, int]:
    """Return the temporal transformer's heads, layers, and window in tokens."""
    return (
        len(tensors[f"{_FIRST_ATTENTION}.r_layer.weight"]) // RELATIVE_BASIS_SIZE,
        checkpoints.count_parts(tensors, "recurrent.blocks."),
        tensors[f"{_FIRST_ATTENTION}.b_nd"].shape[1],
    )
