"""The compiled loops behind ``LatentIndex``. Importing it imports numba, which is slow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, overload

TOP_CODE = 255
#: A row of codes is a whole number of cache lines.
LINE_BYTES = 64

_LINES_AHEAD = 48  # How early codes are asked for, so that they have come when they are needed.
_HALF_SIGN = 0x8000
_HALF_MAGNITUDE = 0x7FFF
_HALF_INFINITY = 0x7C00
_HALF_TO_SINGLE_SCALE = np.float32(2.0**112)  # The two exponents' biases are 127 and 15.
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)

_compiled = numba.njit(cache=True, nogil=True, fastmath={"reassoc"})


def readable(latents: np.ndarray) -> np.ndarray:
    """Return a view of float16 or float32 rows in the form that these loops take."""
    view = latents.view(np.uint16 if latents.dtype == np.float16 else np.float32, np.ndarray)
    view.flags.writeable = False  # One compiled loop then serves files and arrays.
    return view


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


def _declare_line(_: Any, codes: Any, start: Any, wanted: Any, column: Any, soon: Any) -> Any:
    """Return the L1 distance of two lines of bytes, and start fetching ``codes`` at ``soon``.

    LLVM turns exactly this pattern into the processor's sum of absolute differences.
    """
    byte, word = ir.IntType(8), ir.IntType(32)
    line, words = ir.VectorType(byte, LINE_BYTES), ir.VectorType(word, LINE_BYTES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(array: int, offset: int) -> Any:
            data = context.make_array(signature.args[array])(
                context, builder, arguments[array]
            ).data
            return builder.gep(data, [arguments[offset]])

        def call(name: str, result: Any, *values: Any) -> Any:
            kind = ir.FunctionType(result, [value.type for value in values])
            return builder.call(get_or_insert_function(builder.module, kind, name), values)

        call("llvm.prefetch.p0", ir.VoidType(), address(0, 4), word(0), word(2), word(1))
        first, second = (
            builder.zext(builder.load(builder.bitcast(each, line.as_pointer()), align=1), words)
            for each in (address(0, 1), address(2, 3))
        )
        suffix = f"v{LINE_BYTES}i32"
        gaps = call(f"llvm.abs.{suffix}", words, builder.sub(first, second), ir.IntType(1)(0))
        return call(f"llvm.vector.reduce.add.{suffix}", word, gaps)

    return numba.int32(codes, numba.intp, wanted, numba.intp, numba.intp), generate


_line_distance: Any = intrinsic(_declare_line)


@_compiled
def bounds(
    codes: np.ndarray, slack: np.ndarray, rows: np.ndarray, wanted: np.ndarray
) -> tuple[np.ndarray, int]:
    """Return some rows' L1 distances to the wanted bytes, less their slack, and the nearest row."""
    width = len(wanted)
    ahead = 1 + _LINES_AHEAD * LINE_BYTES // width
    lowest = np.empty(len(rows))
    nearest, least = rows[0], width * TOP_CODE
    for index, row in enumerate(rows):
        start, soon = row * width, rows[min(index + ahead, len(rows) - 1)] * width
        total = 0
        for column in range(0, width, LINE_BYTES):
            total += _line_distance(codes, start + column, wanted, column, soon + column)
        lowest[index] = total - slack[row]
        if total < least:
            nearest, least = row, total
    return lowest, nearest


@_compiled
def keep_within(rows: np.ndarray, lowest: np.ndarray, limit: float) -> np.ndarray:
    """Return ``rows[lowest <= limit]``, without the branch that makes numpy's slow."""
    kept, count = np.empty(len(rows), np.intp), 0
    for index, row in enumerate(rows):
        kept[count] = row
        count += lowest[index] <= limit
    return kept[:count]


@_compiled
def nearest_row(latents: np.ndarray, rows: np.ndarray, query: np.ndarray) -> tuple[int, float]:
    """Return the first of these rows at the least L1 distance and that, or else -1 and infinity."""
    size = len(query)
    rounding_allowance = 1 + size * _SINGLE_EPSILON
    best_row, best = -1, np.inf
    for row in rows:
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


@_compiled
def place(latents: np.ndarray, lows: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Return values as steps above the lows, clipped to the codes, and each row's clipped steps."""
    places, clipped = np.empty(latents.shape, np.float32), np.empty(len(latents))
    per_step = 1 / step
    for row in range(len(latents)):
        total = 0.0
        for column in range(len(lows)):
            exact = (_as_single(latents[row, column]) - lows[column]) * per_step
            inside = min(exact if exact > 0 else 0.0, float(TOP_CODE))
            places[row, column] = inside
            total += abs(exact - inside)
        clipped[row] = total if total < np.inf else np.inf
    return places, clipped


@_compiled
def merge(places: np.ndarray, members: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """Average groups of four columns, (group, 4). A member's ``mirrored`` is 0 or ``TOP_CODE``."""
    means = np.empty((len(places), len(members)), np.float32)
    for row in range(len(places)):
        for group in range(len(members)):
            total = np.float32(0)
            for each in range(4):
                total += abs(mirrored[group, each] - places[row, members[group, each]])
            means[row, group] = total * np.float32(0.25)
    return means


@_compiled
def round_into(codes: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Write the nearest bytes, and return how far that moved each row."""
    moved = np.empty(len(places))
    for row in range(len(places)):
        total = 0.0
        for column in range(places.shape[1]):
            nearest = np.rint(places[row, column])
            codes[row, column] = np.uint8(nearest)
            total += abs(nearest - places[row, column])
        moved[row] = total
    return moved
