"""The passes before and after an 8-bit product. torch would take five for each."""

from __future__ import annotations

import numba
import numpy as np

_kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
_MAGNITUDE_BITS = np.int32(0x7FFFFFFF)


@_kernel
def quantise(tokens: np.ndarray, highest_code: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return uint8 codes, and each token's step and lowest value: lowest + step * code."""
    count, width = tokens.shape
    codes = np.empty((count, width), np.uint8)
    steps, lowest = np.empty(count, np.float32), np.empty(count, np.float32)
    ends = np.empty(2, np.int32)
    ends_as_floats, bits = ends.view(np.float32), tokens.view(np.int32)
    for token in range(count):
        # The compiler vectorises the minimum of integers, and not that of floats.
        low = high = _ordered(bits[token, 0])
        for channel in range(width):
            value = _ordered(bits[token, channel])
            low, high = min(low, value), max(high, value)
        ends[0], ends[1] = _ordered(low), _ordered(high)
        start = ends_as_floats[0]
        step = max((ends_as_floats[1] - start) / np.float32(highest_code), np.float32(1e-30))
        steps[token], lowest[token] = step, start
        per_step = np.float32(1) / step
        for channel in range(width):
            code = (tokens[token, channel] - start) * per_step + np.float32(0.5)
            codes[token, channel] = np.int32(code)
    return codes, steps, lowest


@_kernel
def _ordered(bits: np.int32) -> np.int32:
    """Turn a float's bits into an integer that sorts as the float does, or back."""
    return np.int32(bits ^ ((bits >> 31) & _MAGNITUDE_BITS))


@_kernel
def restore(
    products: np.ndarray,
    steps: np.ndarray,
    lowest: np.ndarray,
    weight_sums: np.ndarray,
    bias: np.ndarray,
) -> None:
    """Turn the weights' products with the codes into the layer's outputs, in place."""
    for token in range(len(products)):
        row, step, start = products[token], steps[token], lowest[token]
        for channel in range(len(row)):
            row[channel] = row[channel] * step + start * weight_sums[channel] + bias[channel]
