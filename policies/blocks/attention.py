"""Attention, by the kernel that is quickest for the device and the precision."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.fast.int8 import Int8Linear
from policies.fast.linears import has_native_bfloat16

# With fewer, the time goes to the calls and not to the arithmetic.
_MANY_KEYS = 128


def attention_dtype(projection: nn.Module, dtype: torch.dtype, key_count: int) -> torch.dtype:
    """Return the type to attend in, given the layer that makes the keys, and the keys' own."""
    is_int8 = isinstance(projection, Int8Linear)
    return torch.bfloat16 if is_int8 and _bfloat16_pays(key_count) else dtype


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, scale: float, bias: Tensor | None = None
) -> Tensor:
    """Take and return (batch, head, token, channel)."""
    if (queries.is_cpu and torch.is_autocast_enabled("cpu")) or keys.shape[2] == 1:
        # In bfloat16, a CPU's fused gradient takes four times as long as these. One key has
        # nothing to fuse.
        scores = (queries * scale) @ keys.mT
        return (scores if bias is None else scores + bias).softmax(-1) @ values
    is_rough = queries.dtype == torch.bfloat16 and torch.is_inference_mode_enabled()
    if not (is_rough and queries.is_cpu and _bfloat16_pays(keys.shape[2])):
        return F.scaled_dot_product_attention(queries, keys, values, bias, scale=scale)
    # With AVX-512, the fused kernel is no quicker in bfloat16 than in float32, and these are.
    scores = (queries * scale) @ keys.mT
    if bias is not None:
        return scores.add_(bias).softmax(-1) @ values
    from policies.fast import kernels  # numba is slow to import.

    kernels.softmax_bfloat16(scores.view(torch.int16).view(-1, scores.shape[-1]).numpy())
    return scores @ values


def _bfloat16_pays(key_count: int) -> bool:
    return key_count >= _MANY_KEYS and has_native_bfloat16()
