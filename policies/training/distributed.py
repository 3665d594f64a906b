"""The processes that train one network together, as torchrun or accelerate launch starts them.

Each draws the same batch, learns from its own share of it, and adds its gradients to the others'.
So the number of processes changes only the rounding. Accelerate joins the processes and gives each
its device. Its ``prepare`` is of no use: ``DistributedDataParallel`` sees only calls of a whole
network, and these are called part by part.
"""

from __future__ import annotations

import atexit
import contextlib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from policies.fast.precision import checked_device

_Value = TypeVar("_Value")

# The main process may take hours to decode recordings. One that dies is noticed without this.
_LONGEST_WAIT = timedelta(days=7)
_FAILURE_KEY = "crossview-failure"
_ALL_BUT_CHANNELS = (0, 2, 3)


class PeerFailed(ConnectionError):
    """Another process of the group has ended."""


@dataclass(frozen=True)
class ProcessGroup:
    """This process's place among them. All must call the methods that exchange, in one order."""

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def shard(self, count: int) -> slice:
        """Return this process's rows of a batch.

        >>> [ProcessGroup(rank, 2).shard(5) for rank in range(2)]
        [slice(0, 2, None), slice(2, 5, None)]
        """
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def require_work_for_all(self, count: int, things: str, advice: str) -> None:
        if count < self.size:
            raise ValueError(
                f"{self.size} processes cannot share {count} {things}. Start fewer, or {advice}."
            )

    def sum(self, tensor: Tensor) -> Tensor:
        """Return the sum of every process's tensor. No gradient flows through it."""
        if self.size == 1:
            return tensor.detach()
        total = tensor.detach().clone(memory_format=torch.contiguous_format)
        with _exchanging():
            distributed.all_reduce(total)
        return total

    def sum_gradients(self, parameters: Collection[Tensor]) -> None:
        if self.size == 1:
            return
        gradients = [x.grad for x in parameters if x.grad is not None]
        totals = torch.cat([x.flatten() for x in gradients])
        with _exchanging():
            distributed.all_reduce(totals)
        for x, total in zip(gradients, totals.split([x.numel() for x in gradients]), strict=True):
            x.copy_(total.view(x.shape))

    def sum_figures(self, figures: Mapping[str, float]) -> dict[str, float]:
        totals: dict[str, float] = {}
        for each in self.gather(figures):
            totals |= {name: totals.get(name, 0) + value for name, value in each.items()}
        return totals

    def gather(self, value: _Value) -> list[_Value]:
        """Return every process's value, once all have come this far."""
        values = [value] * self.size
        if self.size > 1:
            with _exchanging():
                distributed.all_gather_object(values, value)
        return values

    def barrier(self) -> None:
        """Wait until all have come this far."""
        self.gather(None)

    def on_main(self, work: Callable[[], _Value]) -> _Value:
        """Let the main process work while the others wait, and give them all its result."""
        result: Any = work() if self.is_main else None
        return self.gather(result)[0]


SINGLE_PROCESS = ProcessGroup()


def launched_group() -> ProcessGroup:
    """Return the place that a launcher gave this process."""
    if "LOCAL_RANK" not in os.environ:
        return SINGLE_PROCESS
    return ProcessGroup(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))


def single_process_device(device: str, training: str) -> torch.device:
    """Return the device of a training that cannot be spread over processes."""
    if (size := launched_group().size) > 1:
        raise ValueError(
            f"{training} trains in one process, and {size} were started. "
            "Run it without torchrun or accelerate launch."
        )
    return checked_device(device)


@contextlib.contextmanager
def process_group(device: str) -> Iterator[tuple[ProcessGroup, torch.device]]:
    """Yield the group, and this process's device. Only the main one prints meanwhile."""
    group, place = launched_group(), checked_device(device)
    if group.size == 1:
        yield group, place
        return
    if place not in (torch.device("cpu"), torch.device("cuda")):
        raise ValueError(f"Several processes take cpu, or cuda for a GPU each; not {device}.")
    local_size, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if place.type == "cuda" and local_size > gpus:
        raise ValueError(f"{local_size} processes need a GPU each, and this machine has {gpus}.")
    try:
        from accelerate import PartialState
    except ImportError:
        raise ValueError("Several processes need: pip install 'crossview[accelerate]'") from None
    threads = torch.get_num_threads()
    state = PartialState(cpu=place.type == "cpu", timeout=_LONGEST_WAIT)
    torch.set_num_threads(threads)  # Accelerate has its own idea.
    with contextlib.ExitStack() as stack:
        if not group.is_main:
            nowhere = stack.enter_context(Path(os.devnull).open("w"))
            stack.enter_context(contextlib.redirect_stdout(nowhere))
            stack.enter_context(contextlib.redirect_stderr(nowhere))
        try:
            yield group, state.device
            group.barrier()  # No process reports success before the main process has saved.
            # gloo's threads free an exchange's tensors later, and abort if Python is exiting by
            # then. So the last exchange is one that has none.
            with _exchanging():
                distributed.barrier()
        except PeerFailed:
            raise
        except Exception as error:
            with contextlib.suppress(RuntimeError):
                _store().set(_FAILURE_KEY, f"Process {group.rank} failed: {error}")
            raise
    # After a failure it could wait for the others, and so keep the launcher from ending them.
    atexit.register(state.destroy_process_group)


@contextlib.contextmanager
def _exchanging() -> Iterator[None]:
    """Explain a broken connection by the failure behind it."""
    try:
        yield
    except RuntimeError as error:
        cause = f"Another training process has ended ({error})"
        with contextlib.suppress(RuntimeError):  # The store may have gone with that process.
            if _store().check([_FAILURE_KEY]):
                cause = _store().get(_FAILURE_KEY).decode()
        raise PeerFailed(cause) from error


def _store() -> Any:
    world: Any = distributed.group.WORLD
    return world.get_group_store()


def sync_batch_norms(network: nn.Module, group: ProcessGroup) -> None:
    """Normalise over the whole group's batch. torch's ``SyncBatchNorm`` does not run on CPUs.

    The layers change in place, so that they keep their names and tensors.
    """
    for layer in network.modules():
        if group.size > 1 and isinstance(layer, nn.BatchNorm2d):
            layer.__class__ = _SyncBatchNorm
            layer.group = group  # type: ignore[assignment]


class _SyncBatchNorm(nn.BatchNorm2d):
    group: ProcessGroup
    momentum: float
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def forward(self, images: Tensor) -> Tensor:
        if not self.training:
            return super().forward(images)
        x = images.float()
        own = torch.cat([x.sum(_ALL_BUT_CHANNELS), x.new_tensor([x[:, 0].numel()])])
        total, count = _Sum.apply(own, self.group).tensor_split([-1])
        mean = total / count
        centred = x - mean[:, None, None]
        variance = _Sum.apply(centred.square().sum(_ALL_BUT_CHANNELS), self.group) / count
        with torch.no_grad():
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(variance * count / (count - 1), self.momentum)
            self.num_batches_tracked += 1
        gain = self.weight * (variance + self.eps).rsqrt()
        return (centred * gain[:, None, None] + self.bias[:, None, None]).to(images.dtype)


class _Sum(torch.autograd.Function):
    """Every process's loss depends on the sum, so each term gets all of their gradients."""

    @staticmethod
    def forward(context: Any, term: Tensor, group: ProcessGroup) -> Tensor:
        context.group = group
        return group.sum(term)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return context.group.sum(gradient), None
