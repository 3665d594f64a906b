"""The passes between a CPU's low-precision products, at half of torch's cost or less."""

from __future__ import annotations

import numba
import numpy as np

_kernel = numba.njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
_MAGNITUDE_BITS = np.int32(0x7FFFFFFF)
_FRACTION_BITS = np.int32(0x007FFFFF)
_BITS_OF_ONE = np.int32(0x3F800000)
_BITS_PER_E_FOLD = np.float32(2**23 / np.log(2))
_LEAST_SCORE = np.float32(-60)  # Below the highest. It keeps every weight a normal float.
# 2 ** (x - 1) for x from 1 to 2, within 0.02%, which is a twentieth of bfloat16's rounding.
_CUBIC = tuple(np.polyfit(_X := np.linspace(1, 2), 2 ** (_X - 1), 3).astype(np.float32))


@_kernel
def quantise(
    tokens: np.ndarray, highest_code: int, mixed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return uint8 codes, and each token's step and lowest value: lowest + step * code.

    They stand for the token cut into ``mixed`` parts, times the Hadamard matrix of that size.
    """
    count, width = tokens.shape
    codes = np.empty((count, width), np.uint8)
    steps, lowest = np.empty(count, np.float32), np.empty(count, np.float32)
    ends, row = np.empty(2, np.int32), np.empty(width, np.float32)
    ends_as_floats, bits = ends.view(np.float32), row.view(np.int32)
    for token in range(count):
        for channel in range(width):
            row[channel] = tokens[token, channel]
        _mix(row, width // mixed)
        # The compiler vectorises the minimum of integers, and not that of floats.
        low = high = _ordered(bits[0])
        for channel in range(width):
            value = _ordered(bits[channel])
            low, high = min(low, value), max(high, value)
        ends[0], ends[1] = _ordered(low), _ordered(high)
        start = ends_as_floats[0]
        step = max((ends_as_floats[1] - start) / np.float32(highest_code), np.float32(1e-30))
        steps[token], lowest[token] = step, start
        per_step = np.float32(1) / step
        for channel in range(width):
            code = (row[channel] - start) * per_step + np.float32(0.5)
            codes[token, channel] = np.int32(code)
    return codes, steps, lowest


@_kernel
def _mix(row: np.ndarray, part: int) -> None:
    """The fast Walsh-Hadamard transform, in place, over parts of this length."""
    while part < len(row):
        for start in range(0, len(row), 2 * part):
            first, second = row[start : start + part], row[start + part : start + 2 * part]
            for index in range(part):
                a, b = first[index], second[index]
                first[index], second[index] = a + b, a - b
        part *= 2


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


@_kernel
def softmax_bfloat16(scores: np.ndarray) -> None:
    """Turn each row of finite scores into weights, in place. The array holds their int16 bits."""
    weights = np.empty(scores.shape[1], np.float32)
    for query in range(len(scores)):
        row = scores[query]
        high = _ordered(np.int32(row[0] << 16))
        for key in range(len(row)):
            high = max(high, _ordered(np.int32(row[key] << 16)))
        highest, total = np.int32(_ordered(high)).view(np.float32), np.float32(0)
        for key in range(len(row)):
            weight = _exp(max(np.int32(row[key] << 16).view(np.float32) - highest, _LEAST_SCORE))
            weights[key] = weight
            total += weight
        share = np.float32(1) / total
        for key in range(len(row)):
            row[key] = np.int32(np.float32(weights[key] * share).view(np.int32) + 0x8000) >> 16


@numba.njit(fastmath=True, inline="always")
def _exp(x: np.float32) -> np.float32:
    """The whole part of x / ln 2 goes into a float's exponent, and the rest into the cubic."""
    bits = np.int32(np.int32(x * _BITS_PER_E_FOLD) + _BITS_OF_ONE)
    power = np.int32(bits & ~_FRACTION_BITS).view(np.float32)
    rest = np.int32(bits & _FRACTION_BITS | _BITS_OF_ONE).view(np.float32)
    return power * (((_CUBIC[0] * rest + _CUBIC[1]) * rest + _CUBIC[2]) * rest + _CUBIC[3])
