"""Linear layers for inference on a CPU, whose weights are laid out once for oneDNN's kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

# With fewer weights, or fewer products for one image or step, the time goes to the call.
_LEAST_PACKED_WEIGHTS = 2**15
_LEAST_PACKED_PRODUCTS = 2**19
_SAMPLE_STRIDE = 17


class WeightsOnlyLinear(nn.Linear):
    """A layer whose owner computes with its ``weight``, so that it is never replaced."""


class PackedLinear(nn.Linear):
    """Shares a layer's parameters, and uses a packed copy of them in ``torch.inference_mode``."""

    def __init__(self, layer: nn.Linear) -> None:
        nn.Module.__init__(self)
        self.in_features, self.out_features = layer.in_features, layer.out_features
        self.weight, self.bias = layer.weight, layer.bias
        self._packed: Tensor | None = None
        self._packed_from: tuple[Any, ...] | None = None

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        tokens = x.shape[-2] if x.ndim > 2 else 1  # Not the batch, or rows would round by it.
        is_large = tokens * weight.numel() >= _LEAST_PACKED_PRODUCTS
        is_recast = weight.dtype == torch.float32 and torch.is_autocast_enabled("cpu")
        if is_recast or not (is_large and torch.is_inference_mode_enabled() and _can_pack(weight)):
            return super().forward(x)
        # A cast changes the address, and most writes the version. A fused optimiser and writes
        # through ``.data`` change neither, so some values are compared as well.
        version = 0 if weight.is_inference() else weight._version
        source = weight.data_ptr(), version, weight.diagonal()[::_SAMPLE_STRIDE].tolist()
        if source != self._packed_from:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(weight.detach())
            self._packed_from = source
        return torch.ops.mkldnn._linear_pointwise(x, self._packed, self.bias, "none", [], "")

    def __getstate__(self) -> dict[str, Any]:
        """oneDNN's tensors can be neither copied nor pickled."""
        return super().__getstate__() | {"_packed": None, "_packed_from": None}


def has_onednn_on_x86() -> bool:
    vectors = torch.backends.cpu.get_cpu_capability()
    return bool(torch.backends.mkldnn.is_available()) and vectors in ("AVX2", "AVX512")


@functools.cache
def has_native_bfloat16() -> bool:
    """Return whether an x86 CPU multiplies in bfloat16. Others emulate it, slower than float32."""
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def pack_linears(network: nn.Module) -> None:
    """Speed up a network's large layers on an x86 CPU, for a second copy of their weights."""

    def packed(layer: nn.Linear) -> nn.Module:
        is_large = layer.weight.numel() >= _LEAST_PACKED_WEIGHTS
        return PackedLinear(layer) if is_large and _can_pack(layer.weight) else layer

    if has_onednn_on_x86():
        replace_linears(network, packed)


def replace_linears(module: nn.Module, replace: Callable[[nn.Linear], nn.Module]) -> None:
    for name, child in module.named_children():
        if type(child) in (nn.Linear, PackedLinear):
            assert isinstance(child, nn.Linear)
            setattr(module, name, replace(child).train(child.training))
        else:
            replace_linears(child, replace)


def _can_pack(weight: Tensor) -> bool:
    is_native_bfloat16 = weight.dtype == torch.bfloat16 and has_native_bfloat16()
    return weight.is_cpu and (weight.dtype == torch.float32 or is_native_bfloat16)
