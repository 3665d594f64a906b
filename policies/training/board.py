"""Shows a run in TensorBoard, where that is installed."""

from __future__ import annotations

import contextlib
import importlib.util
import sys
import time
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from policies.training.runs import Run


class Board:
    """Scalars against the number of gradient steps taken.

    It writes at once. ``SummaryWriter``'s thread would die of a full disk, with a traceback.
    """

    def __init__(self, file: BinaryIO | None) -> None:
        self._file = file

    def add(self, section: str, figures: Mapping[str, float], updates_done: int) -> None:
        """Show the figures in this section, but for those that name their own."""
        values = [
            {"tag": name if "/" in name else f"{section}/{name}", "simple_value": float(x)}
            for name, x in figures.items()
        ]
        self.write_event(step=updates_done, summary={"value": values})

    def write_event(self, **fields: Any) -> None:
        if self._file:
            from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
            from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

            RecordWriter(self._file).write(
                Event(wall_time=time.time(), **fields).SerializeToString()
            )
            self._file.flush()


@contextlib.contextmanager
def open_board(run: Run, updates_done: int) -> Iterator[Board]:
    """Log to the run's ``tensorboard/``, hiding whatever an interrupted round left there."""
    if not (installed := importlib.util.find_spec("tensorboard")):
        print("For curves in TensorBoard: pip install 'crossview[tensorboard]'", file=sys.stderr)
    if not (installed and run.group.is_main):
        yield Board(None)
        return
    folder = run.folder / "tensorboard"
    folder.mkdir(exist_ok=True)
    with (folder / f"events.out.tfevents.{time.time():.6f}").open("wb") as file:
        board = Board(file)
        board.write_event(file_version="brain.Event:2")
        board.write_event(step=updates_done + 1, session_log={"status": "START"})
        yield board
