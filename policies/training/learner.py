"""What the learners do alike: precision, the gradient step, and the state that resumes them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Generic, Literal, TypeVar, get_args

import torch
from torch import nn

from policies.training.distributed import SINGLE_PROCESS, ProcessGroup, sync_batch_norms

TrainingPrecision = Literal["float32", "bfloat16"]
_Network = TypeVar("_Network", bound=nn.Module)


class NetworkLearner(Generic[_Network]):
    """A subclass computes its loss under ``_autocast``, calls ``backward`` and then ``_step``.

    In a group, each process's loss is its own term of the whole batch's.
    """

    max_gradient_norm = 1.0

    def __init__(
        self,
        network: _Network,
        optimisers: Sequence[torch.optim.Optimizer],
        precision: TrainingPrecision,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        """Take a network that is on its device already."""
        self.network = network
        self.group = group
        self._optimisers = optimisers
        self._parameters = [x for x in network.parameters() if x.requires_grad]
        self.device = self._parameters[0].device
        self._autocast = mixed_precision(self.device, precision)
        sync_batch_norms(network, group)

    def _step(self, learning_rate: float) -> float:
        """Descend the whole group's gradient, and return its norm before clipping."""
        self.group.sum_gradients(self._parameters)
        norm = nn.utils.clip_grad_norm_(self._parameters, self.max_gradient_norm)
        if not norm.isfinite():
            raise ValueError("Training diverged. Start a new run with a lower learning_rate.")
        for optimiser in self._optimisers:
            for each in optimiser.param_groups:
                each["lr"] = learning_rate
            optimiser.step()
            optimiser.zero_grad()
        return norm.item()

    def state_dict(self) -> dict[str, Any]:
        optimisers = [optimiser.state_dict() for optimiser in self._optimisers]
        return {"network": self.network.state_dict(), "optimisers": optimisers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take a state from any device. Older runs with one optimiser name it in the singular."""
        self.network.load_state_dict(state["network"])
        saved = state.get("optimisers") or [state["optimiser"]]
        for optimiser, each in zip(self._optimisers, saved, strict=True):
            optimiser.load_state_dict(each)


def mixed_precision(device: torch.device, precision: TrainingPrecision) -> torch.autocast:
    """Return a reusable context. bfloat16 has float32's range, so the loss needs no scaling."""
    if precision not in (choices := get_args(TrainingPrecision)):
        raise ValueError(f"precision is one of {choices}, not {precision!r}.")
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bfloat16")


@contextlib.contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Fix torch's chance on the CPU, and on a GPU if one is named, and then put it back."""
    gpus = [device] if device and device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield
