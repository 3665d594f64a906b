"""A stand-in for CUDA graphs on a CPU, with their limits: operators are replayed, Python is not."""

import contextlib
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from policies.fast import graphs

# These copy from the host, wait for a value, or have a shape that depends on values.
_UNCAPTURABLE = {"lift_fresh", "_local_scalar_dense", "equal", "nonzero", "masked_select"}


class _Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], 0

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        assert operator.overloadpacket.__name__ not in _UNCAPTURABLE, operator
        if operator.overloadpacket.__name__ in ("index", "index_put", "index_put_"):
            assert all(x is None or x.dtype != torch.bool for x in arguments[1]), operator
        with self:
            if (outputs := operator.decompose(*arguments, **options)) is not NotImplemented:
                return outputs
        outputs = operator(*arguments, **options)
        self.calls.append((operator, arguments, options, tree_leaves(outputs)))
        return outputs

    def replay(self):
        self.replays += 1
        for operator, arguments, options, kept in self.calls:
            for old, new in zip(kept, tree_leaves(operator(*arguments, **options)), strict=True):
                if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@contextlib.contextmanager
def capturing_on_cpu():
    """Yield the list of the graphs that are made."""
    made = []

    def new_graph():
        made.append(_Graph())
        return made[-1]

    @contextlib.contextmanager
    def capture(graph, **_):
        assert not torch.is_inference_mode_enabled()
        with torch.device("meta"), graph:  # A tensor that names no device then fails.
            yield

    streams = {name: mock.MagicMock() for name in ("device", "Stream", "stream", "current_stream")}
    with (
        mock.patch.multiple(torch.cuda, CUDAGraph=new_graph, graph=capture, **streams),
        mock.patch.object(graphs, "has_graphs", return_value=True),
    ):
        yield made
