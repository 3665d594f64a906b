"""Shows a run in TensorBoard, where that is installed."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any

from policies.runs import Run


class Board:
    """Scalars against the number of gradient steps taken."""

    def __init__(self, writer: Any) -> None:
        self._writer = writer

    def add(self, group: str, figures: Mapping[str, float], updates_done: int) -> None:
        if self._writer:
            for name, value in figures.items():
                self._writer.add_scalar(f"{group}/{name}", value, updates_done)

    @contextlib.contextmanager
    def timing(self, updates_done: int) -> Iterator[None]:
        """Log the speed of the one gradient step inside."""
        started = time.perf_counter()
        yield
        speed = 1 / (time.perf_counter() - started)
        self.add("throughput", {"updates_per_second": speed}, updates_done)

    def flush(self) -> None:
        """Call this before a round is saved, since a resumed run does not log it again."""
        if self._writer:
            self._writer.flush()


@contextlib.contextmanager
def open_board(run: Run, updates_done: int) -> Iterator[Board]:
    """Log to the run's ``tensorboard/``, hiding whatever an interrupted round left there."""
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError:
        print("For curves in TensorBoard: pip install 'crossview[tensorboard]'", file=sys.stderr)
        writer = None
    else:
        folder = str(run.folder / "tensorboard")
        writer = SummaryWriter(folder, purge_step=updates_done + 1, flush_secs=20)
    with writer or contextlib.nullcontext():
        yield Board(writer)
