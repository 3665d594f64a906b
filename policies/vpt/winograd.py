"""Compiled layers for channels-last float32 images. Importing this imports numba, which is slow.

The convolution is Winograd's F(4x4, 3x3), which needs a quarter of the multiplications. A 4x4
tile of outputs is ``A (G w G' * B x B') A'``, where x is the 6x6 inputs round it and w the kernel.
The product is elementwise, so over many tiles and channels it is 36 matrix products.
"""

from __future__ import annotations

import functools
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir  # type: ignore[import-untyped]
from numba.extending import intrinsic

#: Channels come in multiples of this, and an image's sides in multiples of ``TILE``.
LANES = 16
TILE = 4

_SPAN = TILE + 2
# The transforms of 32 stay in the own cache of a core with AVX-512. Older cores' are too small for
# that, and there longer matrix products gain more.
_TILES_AT_ONCE = 32 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 64
_B = (
    (4, 0, -5, 0, 1, 0),
    (0, -4, -4, 1, 1, 0),
    (0, 4, -4, -1, 1, 0),
    (0, -2, -1, 2, 1, 0),
    (0, 2, -1, -2, 1, 0),
    (0, 4, 0, -5, 0, 1),
)
_G = np.array([(6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 24)]) / 24
_A = ((1, 1, 1, 1, 1, 0), (0, 1, -1, 2, -2, 0), (0, 1, 1, 4, 4, 0), (0, 1, -1, 8, -8, 1))

_compiled = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"})


def transformed_kernels(weight: torch.Tensor) -> np.ndarray:
    """Turn (output, input, 3, 3) into (36, input, output), with inputs padded to ``LANES``."""
    g = torch.from_numpy(_G)
    kernels = torch.einsum("ar,oirc,bc->abio", g, weight.detach().double(), g).flatten(0, 1)
    padded = torch.nn.functional.pad(kernels, (0, 0, 0, -weight.shape[1] % LANES))
    return padded.float().contiguous().numpy()


def _multiplier(matrix: tuple[tuple[int, ...], ...]) -> Any:
    """Return a compiled call that multiplies a matrix by rows of ``LANES`` values.

    It takes ``(source, start, stride, target, start, stride)``, counted in values. It is written
    as vector instructions, because the compiler cannot tell that the rows do not overlap.
    """
    vector = ir.VectorType(ir.FloatType(), LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def row(side: int, number: int) -> Any:
            array, start, stride = arguments[side : side + 3]
            data = context.make_array(signature.args[side])(context, builder, array).data
            offset = builder.add(start, builder.mul(stride, stride.type(number)))
            return builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())

        rows = [builder.load(row(0, number), align=4) for number in range(_SPAN)]
        for number, weights in enumerate(matrix):
            terms = [
                builder.fmul(vector([float(weight)] * LANES), values, flags=["contract"])
                for weight, values in zip(weights, rows, strict=True)
                if weight
            ]
            total = functools.reduce(functools.partial(builder.fadd, flags=["contract"]), terms)
            builder.store(total, row(3, number), align=4)

    def declare(_: Any, source: Any, a: Any, b: Any, target: Any, c: Any, d: Any) -> Any:
        index = numba.intp
        return numba.void(source, index, index, target, index, index), generate

    return intrinsic(declare)


_times_b, _times_a = _multiplier(_B), _multiplier(_A)


def convolve(
    image: np.ndarray,
    gains: np.ndarray,
    shifts: np.ndarray,
    kernels: np.ndarray,
    bias: np.ndarray,
    out: np.ndarray,
    adding: bool,
) -> None:
    """Scale and shift each channel, pad with zeros, convolve, add the bias and apply ReLU.

    Args:
        image: (height, width, input).
        out: (height, width, output). With ``adding``, the result is added to it.
    """
    height, width, channels = image.shape
    _, inputs, outputs = kernels.shape
    across = width // TILE
    bands = min(max(_TILES_AT_ONCE // across, 1), height // TILE)
    # A spare tile keeps the 36 planes from all falling on the same lines of the cache.
    spectra, products = (_scratch(_SPAN**2, bands * across + 1, x) for x in (inputs, outputs))
    padded, band = _scratch(_SPAN, width + 2, inputs), _scratch(TILE, width, outputs)
    padded.fill(0)
    halfway = _scratch(_SPAN, width + 2, max(inputs, outputs))
    for top in range(0, height, bands * TILE):
        part = out[top : top + bands * TILE]
        for number in range(len(part) // TILE):
            _read_band(image, top + number * TILE - 1, gains, shifts, padded)
            _to_spectra(padded, halfway, spectra, number * across)
        np.matmul(spectra[:, :-1, :channels], kernels[:, :channels], products[:, :-1])
        for number in range(len(part) // TILE):
            _from_products(products, number * across, halfway, band)
            _write_band(band, bias, part[number * TILE :], adding)


def _scratch(*shape: int) -> np.ndarray:
    """Return an array that starts a cache line, so that no vector lies across two."""
    return torch.empty(shape, dtype=torch.float32, device="cpu").numpy()


@_compiled
def _read_band(
    image: np.ndarray, top: int, gain: np.ndarray, shift: np.ndarray, padded: np.ndarray
) -> None:
    height, width, channels = image.shape
    for row in range(_SPAN):
        inside = 0 <= top + row < height
        source, target = image[top + row if inside else 0], padded[row, 1:]
        for column in range(width):
            for channel in range(channels):
                value = source[column, channel] * gain[channel] + shift[channel]
                target[column, channel] = value if inside else np.float32(0)


@_compiled
def _to_spectra(padded: np.ndarray, halfway: np.ndarray, spectra: np.ndarray, first: int) -> None:
    _, width, channels = padded.shape
    line, plane = width * channels, spectra[0].size
    for start in range(0, line, LANES):
        _times_b(padded, start, line, halfway, start, line)
    for row in range(_SPAN):
        for tile in range(width // TILE):
            source = row * line + tile * TILE * channels
            target = row * _SPAN * plane + (first + tile) * channels
            for lane in range(0, channels, LANES):
                _times_b(halfway, source + lane, channels, spectra, target + lane, plane)


@_compiled
def _from_products(products: np.ndarray, first: int, halfway: np.ndarray, band: np.ndarray) -> None:
    _, width, channels = band.shape
    line, plane = width * channels, products[0].size
    for row in range(_SPAN):
        for tile in range(width // TILE):
            source = row * _SPAN * plane + (first + tile) * channels
            target = row * line + tile * TILE * channels
            for lane in range(0, channels, LANES):
                _times_a(products, source + lane, plane, halfway, target + lane, channels)
    for start in range(0, line, LANES):
        _times_a(halfway, start, line, band, start, line)


@_compiled
def _write_band(band: np.ndarray, bias: np.ndarray, out: np.ndarray, adding: bool) -> None:
    for row in range(TILE):
        for column in range(band.shape[1]):
            for channel in range(len(bias)):
                value = max(band[row, column, channel] + bias[channel], np.float32(0))
                out[row, column, channel] = out[row, column, channel] + value if adding else value


@_compiled
def mean_and_variance(values: np.ndarray) -> tuple[float, float]:
    total = squares = 0.0
    for index in range(len(values)):
        value = np.float64(values[index])
        total += value
        squares += value * value
    mean = total / len(values)
    return mean, max(squares / len(values) - mean * mean, 0.0)


@_compiled
def max_pool(image: np.ndarray, out: np.ndarray) -> None:
    """Take the maximum of 3x3 pixels, with a stride of 2 and a padding of 1."""
    height, width, channels = out.shape
    for row in range(height):
        above, level, below = image[max(2 * row - 1, 0)], image[2 * row], image[2 * row + 1]
        for x in range(width):
            left, middle, right = max(2 * x - 1, 0), 2 * x, 2 * x + 1
            for c in range(channels):
                out[row, x, c] = max(
                    max(above[left, c], above[middle, c], above[right, c]),
                    max(level[left, c], level[middle, c], level[right, c]),
                    max(below[left, c], below[middle, c], below[right, c]),
                )
