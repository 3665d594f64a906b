"""Runs VPT's frozen convolution stacks on a CPU in float32, faster than torch does."""

from __future__ import annotations

import functools
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import threadpoolctl
import torch
from torch import Tensor, nn

from policies.vpt import winograd
from policies.vpt.settings import VPTSettings

# An image gets one thread here, where torch would spread it. That thread is worth about so many.
_TORCH_THREADS_MATCHED = 3

_thread_pools = functools.cache(threadpoolctl.ThreadpoolController)


def suits(settings: VPTSettings) -> bool:
    """Say whether every layer is whole vectors and tiles, as in all the released models."""
    least_side = winograd.TILE * 2 ** len(settings.channels)
    return not (
        any(channels % winograd.LANES for channels in settings.channels)
        or any(side % least_side for side in settings.image_size)
    )


class FastStacks:
    """A copy of an ``ImageEncoder``'s stacks as they are now. It uses as many threads as torch."""

    def __init__(self, stacks: Any) -> None:
        self._stacks = [_Stack(stack) for stack in stacks]

    @staticmethod
    def is_faster(images: int) -> bool:
        return images * _TORCH_THREADS_MATCHED >= torch.get_num_threads()

    def __call__(self, images: np.ndarray) -> Tensor:
        """Do what ``ImageEncoder.convolve`` does, to uint8 (image, height, width, 3)."""
        threads = min(torch.get_num_threads(), len(images))
        with _thread_pools().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
            return torch.from_numpy(np.stack(list(pool.map(self._convolve, images))))

    def _convolve(self, image: np.ndarray) -> np.ndarray:
        x = np.ascontiguousarray(image) / np.float32(255)
        for stack in self._stacks:
            x = stack(x)
        return x.transpose(2, 0, 1).ravel()


class _Norm:
    """A norm of one group, or none, as a gain and a shift for each channel."""

    def __init__(self, norm: nn.Module) -> None:
        self._parameters = None
        if isinstance(norm, nn.GroupNorm):
            self._parameters = (_copied(norm.weight), _copied(norm.bias), norm.eps)

    def terms(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._parameters is None:
            return np.ones(x.shape[-1], np.float32), np.zeros(x.shape[-1], np.float32)
        weight, bias, epsilon = self._parameters
        mean, variance = winograd.mean_and_variance(x.ravel())
        gains = weight * (variance + epsilon) ** -0.5
        return gains, bias - mean * gains


class _Unit:
    def __init__(self, unit: Any) -> None:
        layer = unit.layer
        self._norm = _Norm(unit.norm)
        self._kernels = winograd.transformed_kernels(layer.weight)
        self._bias = _copied(torch.zeros(layer.out_channels) if layer.bias is None else layer.bias)

    def __call__(self, x: np.ndarray, onto: np.ndarray | None = None) -> np.ndarray:
        out = np.empty((*x.shape[:2], len(self._bias)), np.float32) if onto is None else onto
        winograd.convolve(x, *self._norm.terms(x), self._kernels, self._bias, out, out is onto)
        return out


class _Stack:
    def __init__(self, stack: Any) -> None:
        self._first = _Unit(stack.firstconv)
        self._norm = _Norm(stack.n)
        self._blocks = [(_Unit(block.conv0), _Unit(block.conv1)) for block in stack.blocks]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        whole = self._first(x)
        x = np.empty_like(whole[::2, ::2])
        winograd.max_pool(whole, x)
        gains, shifts = self._norm.terms(x)
        x *= gains
        x += shifts
        for first, second in self._blocks:
            second(first(x), onto=x)
        return x


def _copied(parameter: Tensor) -> np.ndarray:
    return parameter.detach().numpy().copy()
