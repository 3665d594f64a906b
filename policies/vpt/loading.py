"""Builds a VPT network from our checkpoints or the released ones, and writes ours."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from policies import checkpoints
from policies.blocks.temporal import RELATIVE_BASIS_SIZE
from policies.checkpoints import CheckpointError
from policies.vpt import released
from policies.vpt.network import VPTNetwork
from policies.vpt.settings import VPTSettings

POLICY_NAME = "vpt"
DEFAULT_SOURCE = "vpt-nano"
#: The one layer that STEVE-1 adds.
STEVE1_LAYER = "net.mineclip_embed_linear."

# A released file that gives any other value describes a network that this one is not.
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "recurrence_type": ("transformer",),
    "attention_mask_style": ("clipped_causal",),
    "init_norm_kwargs.group_norm_groups": (1,),
    "init_norm_kwargs.batch_norm": (False,),
    "impala_kwargs.post_pool_groups": (1,),
    "use_pre_lstm_ln": (False,),
    "use_pointwise_layer": (True,),
    "pointwise_ratio": (4,),
    "pointwise_use_activation": (False,),
    "recurrence_is_residual": (True,),
    "img_shape": ([128, 128, 3], (128, 128, 3)),
    "img_statistics": (None,),
    "scale_input_img": (True,),
}
_STRUCTURAL_KEYS = ("format_version", "policy", "network", "settings", checkpoints.CHECKSUM_KEY)


@dataclass(frozen=True)
class Checkpoint:
    """A network, the file that held its weights, and the details that were saved with it."""

    network: VPTNetwork
    weights_file: Path
    details: Mapping[str, Any]


def load_network(source: str | Path = DEFAULT_SOURCE) -> VPTNetwork:
    """Open ``"vpt-nano"``, one of our checkpoints, or released VPT files, in float32 on the CPU."""
    return load_checkpoint(source).network


def load_checkpoint(source: str | Path) -> Checkpoint:
    path = checkpoints.locate(source)
    if not released.is_ours(path):
        release = released.read_release(path)
        if f"{STEVE1_LAYER}weight" in release.tensors:
            cause = "it is STEVE-1, not VPT. Open it with Steve1Policy.load or policies.load."
            raise CheckpointError(release.weights_file, cause)
        return Checkpoint(network_from_release(release), release.weights_file, {})
    config = checkpoints.read_config(path)
    if config.get("network") != POLICY_NAME:
        cause = f"it is a {config['policy']!r} policy, which holds no VPT network."
        raise CheckpointError(path / checkpoints.CONFIG_FILE, cause)
    checkpoints.require_trained(path)
    network, file = checkpoints.read_network(path, config, VPTSettings, VPTNetwork)
    details = {key: value for key, value in config.items() if key not in _STRUCTURAL_KEYS}
    return Checkpoint(network, file, details)


def save_network(
    network: VPTNetwork, folder: str | Path, policy: str = POLICY_NAME, **details: Any
) -> None:
    """Write a checkpoint for the named policy, with any details of where it came from."""
    details = {"network": POLICY_NAME, "settings": asdict(network.settings), **details}
    checkpoints.write_checkpoint(folder, policy, details, network.state_dict())


def network_from_release(release: released.Release) -> VPTNetwork:
    _refuse_unsupported(release)
    file = release.weights_file
    # Value heads, and whatever else lies outside these two, play no part in acting.
    tensors = {
        re.sub(r"^pi_(head\.\w+)\.linear_layer", r"\1", name.removeprefix("net.")): tensor
        for name, tensor in release.tensors.items()
        if name.startswith(("net.", "pi_head."))
    }
    try:
        settings = _settings_from_shapes(tensors)
    except KeyError as error:
        cause = f"the VPT tensor net.{error.args[0]} is missing. Is this another model?"
        raise CheckpointError(file, cause) from error
    except (ValueError, IndexError) as error:
        raise CheckpointError(file, f"mismatched tensors ({error})") from error
    _refuse_other_sizes(release, settings)
    try:
        settings = replace(settings, temperature=float(release.temperature))
    except (ValueError, TypeError, OverflowError) as error:
        cause = f"its temperature, {reprlib.repr(release.temperature)}, is not a number from 0 up."
        raise CheckpointError(release.settings_file, cause) from error
    with torch.device("meta"):
        network = VPTNetwork(settings)
    checkpoints.assign_weights(network, tensors, file)
    return network


def _refuse_unsupported(release: released.Release) -> None:
    if not isinstance(release.settings, Mapping):
        raise CheckpointError(release.settings_file, "its network settings are not a mapping.")
    for name, allowed in _SUPPORTED.items():
        value = released.entry(release.settings, *name.split("."), default=allowed[0])
        if value not in allowed:
            cause = f"its {name} is {reprlib.repr(value)}, and only {allowed[0]!r} is supported."
            raise CheckpointError(release.settings_file, cause)


def _refuse_other_sizes(release: released.Release, settings: VPTSettings) -> None:
    sizes = {
        "hidsize": settings.width,
        "attention_heads": settings.heads,
        "n_recurrence_layers": settings.layers,
    }
    for name, size in sizes.items():
        if (stated := release.settings.get(name, size)) != size:
            cause = f"its {name} is {reprlib.repr(stated)}, but {release.weights_file} has {size}."
            raise CheckpointError(release.settings_file, cause)


def _settings_from_shapes(tensors: Mapping[str, Tensor]) -> VPTSettings:
    attention, stacks = "recurrent_layer.blocks.0.r.orc_block", "img_process.cnn.stacks."
    return VPTSettings(
        width=tensors["final_ln.weight"].shape[0],
        channels=tuple(
            tensors[f"{stacks}{index}.firstconv.layer.weight"].shape[0]
            for index in range(checkpoints.count_parts(tensors, stacks))
        ),
        heads=tensors[f"{attention}.r_layer.weight"].shape[0] // RELATIVE_BASIS_SIZE,
        layers=checkpoints.count_parts(tensors, "recurrent_layer.blocks."),
        window=tensors[f"{attention}.b_nd"].shape[1],
    )
