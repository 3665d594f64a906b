"""Records a GPU's work once, so that repeating it costs one launch and not hundreds."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import torch

_Outputs = TypeVar("_Outputs")

_WARM_UP_RUNS = 3


def has_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


def captured(
    compute: Callable[[], _Outputs], device: torch.device, learns: bool = False
) -> Callable[[], _Outputs]:
    """Return a function that replays ``compute``, each time into the same output tensors.

    ``compute`` runs a few times here, and its Python never runs again. So it must take all that
    varies from tensors that are changed in place, copy nothing from the host, and read no value.

    Args:
        learns: it computes gradients.
    """
    compute = torch.inference_mode(not learns)(compute)
    # A capture gives CUDA's generator tensors that outlive it, and that training must update.
    with torch.inference_mode(False), torch.cuda.device(device):
        # A step that a game waits for goes ahead of any learning.
        stream = torch.cuda.Stream(priority=0 if learns else -1)
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            # Libraries choose kernels and make workspaces on first use, which cannot be captured.
            for _ in range(_WARM_UP_RUNS):
                compute()
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as the browser page's, may be using the GPU.
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            outputs = compute()

    def replay() -> _Outputs:
        graph.replay()
        return outputs

    return replay
