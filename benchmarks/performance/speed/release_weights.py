"""Seeded random weights for ROCKET-2, with the names and shapes of the release's checkpoints."""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from envwrappers.codec import BUTTON_CLASSES, CAMERA_CLASSES
from policies import Rocket2Policy
from policies.checkpoints import CONFIG_FILE, WEIGHTS_FILE
from policies.fast.precision import Precision

SIDE_PIXELS = 224
RELATIVE_BASIS_SIZE = 10
KEYS = (
    *("forward", "back", "left", "right", "inventory", "sprint", "sneak", "jump", "attack", "use"),
    *(f"hotbar_{slot}" for slot in range(1, 10)),
)
_PATCH_PIXELS = 16

_Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Size:
    """The defaults are the released 1x model."""

    width: int = 1024
    heads: int = 8
    layers: int = 4
    view_width: int = 768
    mask_width: int = 192
    vit_depth: int = 12
    view_tokens: int = 9
    memory_steps: int = 128


SMALL = Size(64, 2, 2, view_width=64, mask_width=64, vit_depth=1, view_tokens=3, memory_steps=2)


def load_policies(
    tensors: Mapping[str, Tensor], device: str, precisions: Iterable[Precision]
) -> dict[Precision, Rocket2Policy]:
    """Open the tensors as a user would open the release."""
    with tempfile.TemporaryDirectory(prefix="crossview-") as folder:
        safetensors.torch.save_file(dict(tensors), Path(folder, WEIGHTS_FILE))
        Path(folder, CONFIG_FILE).write_text("{}")
        return {each: Rocket2Policy.load(folder, device, each) for each in precisions}


def random_tensors(size: Size) -> dict[str, Tensor]:
    """Return weights that keep every layer's outputs near unit variance."""
    generator, tensors = torch.Generator().manual_seed(0), {}
    for name, shape in shapes(size).items():
        noise = torch.randn(shape, generator=generator)
        if len(shape) == 1:
            tensors[name] = 0.1 * noise + name.endswith("weight")
        else:
            tensors[name] = noise.div_(math.prod(shape[1:]) ** 0.5)
    return tensors


def shapes(size: Size) -> _Shapes:
    """Return the shape of every tensor that acting needs."""
    width = size.width
    found: _Shapes = {
        **_vit("view_backbone.model", 3, size.view_width, size.vit_depth),
        **_vit("mask_backbone.model", 1, size.mask_width, size.vit_depth),
        "updim_obs.weight": (width, size.view_width, 1, 1),
        "updim_cross.weight": (width, size.view_width + size.mask_width, 1, 1),
        "view_cls_tokens": (1, size.view_tokens, width),
        "interaction.weight": (10, width),
        **{f"action_embedding_layer.binary_layers.act_{key}.weight": (2, width) for key in KEYS},
        **_layer("action_embedding_layer.camera_layer.", width, 2),
        **_layer("lastlayer.norm.", width),
        "lastlayer.layer.weight": (width, width),
        **_layer("final_ln.", width),
        **_layer("pi_head.buttons.linear_layer.", BUTTON_CLASSES, width),
        **_layer("pi_head.camera.linear_layer.", CAMERA_CLASSES, width),
        **_layer("aux_vis_head.", 7, width),
    }
    window = size.memory_steps * (size.view_tokens + 2)
    for number in range(size.layers):
        fusion, block = f"view_resampler.layers.{number}", f"recurrent.blocks.{number}"
        attention = f"{block}.r.orc_block"
        found |= {
            **_layer(f"{fusion}.self_attn.in_proj_", 3 * width, width),
            **_layer(f"{fusion}.self_attn.out_proj.", width, width),
            **_layer(f"{fusion}.linear1.", 2 * width, width),
            **_layer(f"{fusion}.linear2.", width, 2 * width),
            **_layer(f"{fusion}.norm1.", width),
            **_layer(f"{fusion}.norm2.", width),
            **_layer(f"{block}.pre_r_ln.", width),
            **_layer(f"{attention}.q_layer.", width, width),
            f"{attention}.k_layer.weight": (width, width),
            f"{attention}.v_layer.weight": (width, width),
            **_layer(f"{attention}.r_layer.", size.heads * RELATIVE_BASIS_SIZE, width),
            f"{attention}.b_nd": (RELATIVE_BASIS_SIZE, window),
            **_layer(f"{attention}.proj_layer.", width, width),
            **_layer(f"{block}.mlp0.norm.", width),
            f"{block}.mlp0.layer.weight": (4 * width, width),
            **_layer(f"{block}.mlp1.layer.", width, 4 * width),
        }
    return found


def _vit(name: str, channels: int, width: int, depth: int) -> _Shapes:
    found: _Shapes = {
        f"{name}.cls_token": (1, 1, width),
        f"{name}.pos_embed": (1, (SIDE_PIXELS // _PATCH_PIXELS) ** 2 + 1, width),
        **_layer(f"{name}.patch_embed.proj.", width, channels, _PATCH_PIXELS, _PATCH_PIXELS),
    }
    for block in (f"{name}.blocks.{number}" for number in range(depth)):
        found |= {
            **_layer(f"{block}.norm1.", width),
            **_layer(f"{block}.attn.qkv.", 3 * width, width),
            **_layer(f"{block}.attn.proj.", width, width),
            **_layer(f"{block}.norm2.", width),
            **_layer(f"{block}.mlp.fc1.", 4 * width, width),
            **_layer(f"{block}.mlp.fc2.", width, 4 * width),
        }
    return found


def _layer(prefix: str, outputs: int, *inputs: int) -> _Shapes:
    return {f"{prefix}weight": (outputs, *inputs), f"{prefix}bias": (outputs,)}
