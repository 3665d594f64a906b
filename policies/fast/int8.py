"""A linear layer that multiplies in 8 bits, on any CPU."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import scipy  # It loads ``linalg`` on first use.
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from policies.fast.linears import has_onednn_on_x86

_LARGEST_WEIGHT = 127
_MOST_MIXED = 16

#: Multiplies uint8 (token, input) by a layer's rounded weights, into float32 (token, output).
_Product = Callable[[Tensor], Tensor]


class Int8Linear(nn.Module):
    """Has a scale for each output channel, and takes a range for each token.

    One range for a whole tensor would let a ViT's few huge tokens wipe out the others, and would
    make each row of a batch depend on the rest.

    A trained ViT also has a few huge channels in each token, which would leave the others only a
    few codes. So inputs are first mixed by a Hadamard matrix, and the weights by its inverse.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._mixed = mixed = math.gcd(layer.in_features, _MOST_MIXED)
        inverse = layer.weight.new_tensor(scipy.linalg.hadamard(mixed) / mixed)
        weight = (inverse @ layer.weight.detach().unflatten(1, (mixed, -1))).flatten(1)
        scales = weight.abs().amax(1).clamp(min=1e-30) / _LARGEST_WEIGHT
        codes = (weight / scales[:, None]).round_()
        self._codes, self._scales = codes.to(torch.int8), scales
        self._product: _Product | None = None
        self._rounded_sums = (codes.sum(1) * scales).numpy()
        bias = torch.zeros(len(weight)) if layer.bias is None else layer.bias
        self._bias = bias.detach().numpy()

    def forward(self, x: Tensor) -> Tensor:
        from policies.fast import kernels  # numba is slow to import.

        make_product, highest_code = _exact_kernel()
        if self._product is None:
            self._product = make_product(self._codes, self._scales)
        tokens = x.detach().reshape(-1, x.shape[-1]).float().contiguous().numpy()
        codes, steps, lowest = kernels.quantise(tokens, highest_code, self._mixed)
        y = self._product(torch.from_numpy(codes))
        kernels.restore(y.numpy(), steps, lowest, self._rounded_sums, self._bias)
        return y.view(*x.shape[:-1], len(self._bias))

    def __getstate__(self) -> dict[str, Any]:
        """The product is for this CPU, and oneDNN's tensors cannot be pickled."""
        return super().__getstate__() | {"_product": None}


def _onednn_product(codes: Tensor, scales: Tensor) -> _Product:
    packed = torch.ops.onednn.qlinear_prepack(codes, None)
    weights = packed, scales, torch.zeros(len(scales), dtype=torch.long), None
    multiply = torch.ops.onednn.qlinear_pointwise.default
    return lambda tokens: multiply(tokens, 1.0, 0, *weights, 1.0, 0, torch.float32, "none", [], "")


def _float_product(codes: Tensor, scales: Tensor) -> _Product:
    rounded = codes * scales[:, None]
    return lambda tokens: F.linear(tokens.float(), rounded)


@functools.cache
def _exact_kernel() -> tuple[Callable[[Tensor, Tensor], _Product], int]:
    """Return how this CPU multiplies without overflow, and the highest code of an input.

    Without VNNI, oneDNN adds pairs of products in 16 bits, so inputs get only 7. Other processors
    than x86 multiply the same rounded values in float32, which gains no speed.
    """
    if not has_onednn_on_x86():
        return _float_product, 255
    product = _onednn_product(torch.full((64, 64), _LARGEST_WEIGHT).char(), torch.ones(64))
    sums = product(torch.full((16, 64), 255, dtype=torch.uint8))
    return _onednn_product, 255 if (sums == 64 * 255 * _LARGEST_WEIGHT).all() else 127
