"""Initial weights that cost nothing when a loader builds a network on the meta device.

Drawing or arithmetic there makes torch import its compiler, which takes over a second.
"""

from __future__ import annotations

from typing import TypeVar

import torch
from torch import Tensor, nn

_Layer = TypeVar("_Layer", bound=nn.Module)


def normal_parameter(std: float, *shape: int) -> nn.Parameter:
    values = torch.empty(shape)
    return nn.Parameter(values if values.is_meta else std * torch.randn(shape))


def redraw_normal(weight: Tensor, std: float) -> None:
    if not weight.is_meta:
        nn.init.normal_(weight, std=std)


def zeroed(layer: _Layer) -> _Layer:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
