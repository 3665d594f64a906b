"""A stand-in for a GPU, which computes on the CPU and refuses the mistakes that CUDA refuses."""

import weakref

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

DEVICE = "cpu:1"

_TAKE_EITHER = ("copy_", "_has_compatible_shallow_copy_type", "__set__")
_INDEXING = ("__getitem__", "__setitem__")


def _suits_fused_attention(x):
    """The kernels are chosen by the rows' length, and then need each to start on 16 bytes."""
    starts = (x.storage_offset(), *x.stride()[:-1])
    return x.shape[-1] % 8 or not any(start * x.element_size() % 16 for start in starts)


class PretendGPU(TorchFunctionMode):
    """Within it, tensors moved to ``DEVICE`` stay apart from the others, and from numpy.

    Attributes:
        products: the types in which linear layers and convolutions ran there.
    """

    def __init__(self):
        super().__init__()
        self.products = set()
        self._storages = weakref.WeakSet()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        leaves = tree_leaves((args, kwargs))
        tensors = [x for x in leaves if isinstance(x, Tensor)]
        there = any(map(self._holds, tensors))
        result = function(*args, **kwargs)
        if name == "device":
            return torch.device(DEVICE) if there else result
        if not tensors and "device" not in kwargs:
            return result

        devices = [x for x in leaves if isinstance(x, torch.device | str) and "cpu" in str(x)]
        if devices or name in ("cpu", "to"):
            there = (
                str(devices[0]) == DEVICE if devices else name == "to" and self._holds(tensors[-1])
            )
            if isinstance(result, Tensor) and self._holds(result) != there:
                result = result.clone()
        elif name in _TAKE_EITHER:
            return result
        elif there:
            assert name not in ("numpy", "__array__"), "numpy cannot read a GPU's tensor"
            operands = args[::2] if name in _INDEXING else tensors  # Indices may be anywhere.
            left = [x for x in operands if isinstance(x, Tensor) and x.ndim and not self._holds(x)]
            assert not left or name == "__setitem__", f"{name} mixes devices"
            if name == "scaled_dot_product_attention":
                assert all(map(_suits_fused_attention, args[:3])), "rows are misaligned"
            if name in ("linear", "conv2d"):
                self.products.add(result.dtype)
        if there:
            results = [x for x in tree_leaves(result) if isinstance(x, Tensor)]
            self._storages.update(x.untyped_storage() for x in results)
        return result

    def _holds(self, tensor):
        return tensor.untyped_storage() in self._storages
