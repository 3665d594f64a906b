"""Attention, by the kernel that is quickest for the device and the precision."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.blocks.int8 import Int8Linear
from policies.blocks.linears import has_native_bfloat16


def attention_dtype(projection: nn.Module, dtype: torch.dtype) -> torch.dtype:
    """Return the type to attend in, given the layer that makes the keys, and the keys' own."""
    return torch.bfloat16 if isinstance(projection, Int8Linear) and has_native_bfloat16() else dtype


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, scale: float, bias: Tensor | None = None
) -> Tensor:
    """Take and return (batch, head, token, channel)."""
    is_rough_on_cpu = queries.is_cpu and queries.dtype == torch.bfloat16
    if not (is_rough_on_cpu and torch.is_inference_mode_enabled() and has_native_bfloat16()):
        return F.scaled_dot_product_attention(queries, keys, values, bias, scale=scale)
    # With AVX-512, the fused kernel is no quicker in bfloat16 than in float32, and these are.
    scores = (queries * scale) @ keys.mT
    if bias is not None:
        return scores.add_(bias).softmax(-1) @ values
    from policies.blocks import kernels  # numba is slow to import.

    kernels.softmax_bfloat16(scores.view(torch.int16).view(-1, scores.shape[-1]).numpy())
    return scores @ values
