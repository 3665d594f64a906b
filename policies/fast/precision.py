"""Puts a network on a device, at a precision, for inference."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator
from typing import Literal, get_args

import torch
from torch import nn

from policies.fast.int8 import Int8Linear
from policies.fast.linears import has_native_bfloat16, has_onednn_on_x86, replace_linears

Precision = Literal["float32", "bfloat16", "int8"]
#: For training, and for models that keep their weights in float32.
MixedPrecision = Literal["float32", "bfloat16"]


def checked_device(device: str | torch.device) -> torch.device:
    try:
        device = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"Unknown device {device!r}; try 'cpu' or 'cuda'.") from error
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError("device='cuda' needs a GPU and a CUDA build of torch; one is missing.")
    count = getattr(getattr(torch, device.type, None), "device_count", lambda: 0)()
    if device.type != "cpu" and (device.index or 0) >= count:
        raise ValueError(f"There is no device {str(device)!r}: torch finds {count} of that kind.")
    return device


def is_native(precision: Precision, device: torch.device) -> bool:
    """Return whether the device has arithmetic for a precision. Without it, no speed is gained."""
    if precision == "int8":
        return device.type == "cpu" and has_onednn_on_x86()
    if precision == "bfloat16" and device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return precision == "float32" or has_native_bfloat16()


def offered_precisions(network: nn.Module, device: torch.device) -> list[Precision]:
    """A layer that int8 would spoil says so, with ``survives_int8 = False``."""
    survives = all(getattr(layer, "survives_int8", True) for layer in network.modules())
    return [x for x in get_args(Precision) if x != "int8" or (survives and device.type == "cpu")]


def prepare_for_inference(network: nn.Module, device: torch.device, precision: Precision) -> None:
    """Change the network in place.

    ``int8`` quantises its linear layers, on a CPU. ``bfloat16`` rounds its ``bfloat16_part``, if
    it names one, and otherwise all of it.
    """
    if precision not in get_args(Precision):
        raise ValueError(f"Unknown precision {precision!r}; choose from {get_args(Precision)}.")
    if precision == "int8" and device.type != "cpu":
        raise ValueError("precision='int8' runs only on a CPU.")
    if precision not in offered_precisions(network, device):
        raise ValueError(
            "precision='int8' would change this network's actions, as a pretrained ViT has "
            "outliers that 8 bits cannot hold. Use 'float32' or 'bfloat16'."
        )
    _warn_if_emulated(precision, device)
    network.eval().to(device, torch.float32)
    if precision == "bfloat16":
        getattr(network, "bfloat16_part", network).to(torch.bfloat16)
    if precision == "int8":
        replace_linears(network, Int8Linear)


def checked_mixed_precision(device: torch.device, precision: MixedPrecision) -> MixedPrecision:
    if precision not in (choices := get_args(MixedPrecision)):
        raise ValueError(f"Unknown precision {precision!r}; choose from {choices}.")
    _warn_if_emulated(precision, device)
    return precision


def mixed_precision(device: torch.device, precision: MixedPrecision) -> torch.autocast:
    """Return a reusable context. bfloat16 has float32's range, so a loss needs no scaling."""
    is_mixed = checked_mixed_precision(device, precision) == "bfloat16"
    return torch.autocast(device.type, torch.bfloat16, enabled=is_mixed)


def _warn_if_emulated(precision: Precision, device: torch.device) -> None:
    if not is_native(precision, device):
        message = f"This {device.type} device has no {precision} arithmetic, so float32 is faster."
        warnings.warn(message, stacklevel=1)  # From one place, it shows once in a process.


@contextlib.contextmanager
def flushing_denormals() -> Iterator[None]:
    """Count floats under 1e-38 as zero in this thread, for the length of a gradient step.

    A trained policy's unused classes give such gradients, and they halve an Intel CPU's speed.
    The mode is put back, since numpy and other libraries assume that it is off.
    """
    was_flushing = not torch.tensor(torch.finfo(torch.float32).tiny) / 2
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
