"""The compiled scan behind ``LatentIndex``. Importing it imports numba, which is slow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import overload

_HALF_SIGN = 0x8000
_HALF_MAGNITUDE = 0x7FFF
_HALF_INFINITY = 0x7C00
_HALF_TO_SINGLE_SCALE = np.float32(2.0**112)  # The two exponents' biases are 127 and 15.
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)


def _as_single(value: Any) -> Any:
    raise TypeError("Only compiled code calls this.")


@overload(_as_single)
def _compile_as_single(value: Any) -> Callable[[Any], Any]:
    """numba has no float16 on a CPU, so such values arrive as their bits."""

    def unchanged(value: Any) -> Any:
        return value

    def from_half_bits(value: Any) -> Any:
        magnitude = np.uint32(value & _HALF_MAGNITUDE)
        bits = np.uint32(value & _HALF_SIGN) << 16 | magnitude << 13
        single = np.uint32(bits).view(np.float32) * _HALF_TO_SINGLE_SCALE
        return single if magnitude < _HALF_INFINITY else np.float32(np.inf)

    return unchanged if value == numba.float32 else from_half_bits


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def nearest_row(latents: np.ndarray, query: np.ndarray, excluded: np.ndarray) -> tuple[int, float]:
    """Return the first row of least L1 distance and that distance, or row -1 if there is none.

    Args:
        latents: (rows, size) float32, or float16 viewed as uint16.
        query: (size,) float32.
        excluded: (rows,) booleans.
    """
    rows, size = latents.shape
    rounding_allowance = 1 + size * _SINGLE_EPSILON
    best_row, best = -1, np.inf
    for row in range(rows):
        if excluded[row]:
            continue
        rough = np.float32(0)
        for column in range(size):
            rough += abs(_as_single(latents[row, column]) - query[column])
        # Single precision is fast, but could swap near ties or overflow. The few contenders are
        # summed again.
        if rough <= best * rounding_allowance or rough == np.inf:
            exact = 0.0
            for column in range(size):
                exact += abs(np.float64(_as_single(latents[row, column])) - query[column])
            if exact < best:
                best_row, best = row, exact
    return best_row, best
