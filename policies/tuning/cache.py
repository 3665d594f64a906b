"""Demonstrations decoded once, onto disk, so that any stretch can be read in bounded memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from envwrappers.codec import STILL_CAMERA_INDEX, encode_action
from envwrappers.demos import Demo
from envwrappers.runtime.files import write_atomically
from envwrappers.runtime.identity import code_digest, file_digest, identity_of
from envwrappers.runtime.progress import track
from policies.training.arrays import write_array
from policies.training.distributed import SINGLE_PROCESS, ProcessGroup
from policies.tuning.settings import NullActions

#: Turns one demonstration's frames, in chunks of (steps, height, width, 3), into a row per step.
Converter = Callable[[Iterable[np.ndarray]], Iterable[np.ndarray]]

_CHUNK_STEPS = 32
_NULL_ACTION = (0, STILL_CAMERA_INDEX)


class DemoCache:
    """Each step's row, such as a small frame or a latent, and its (buttons, camera) classes.

    Attributes:
        lengths: the steps in each demonstration, once ``fill`` has run.
    """

    def __init__(self, folder: Path, row_shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.lengths: list[int] = []
        self.row_shape = row_shape
        self.folder = folder
        self._dtype = np.dtype(dtype)
        self._row_bytes = math.prod(row_shape) * self._dtype.itemsize

    def fill(
        self,
        demos: Sequence[Demo],
        convert: Converter,
        nulls: NullActions,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        """Decode the demonstrations that are not there yet. A group's main process does it."""
        if group.is_main:
            self.folder.mkdir(exist_ok=True)
            for number, demo in enumerate(track(demos, "Reading demonstrations")):
                if not self._holds(number):
                    skips_nulls = nulls == "skip" or (nulls == "auto" and not demo.metadata)
                    self._write(number, demo, convert, skips_nulls)
        group.barrier()
        self.lengths = [len(np.load(self._actions_file(each))) for each in range(len(demos))]
        if not any(self.lengths):
            raise ValueError("The demonstrations hold no readable step that does anything.")

    def read(self, number: int, start: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows and classes of up to ``count`` steps of a demonstration."""
        actions = np.load(self._actions_file(number))[start : start + count]
        values = len(actions) * math.prod(self.row_shape)
        offset = start * self._row_bytes
        rows = np.fromfile(self._rows_file(number), self._dtype, values, offset=offset)
        return rows.reshape(len(actions), *self.row_shape), actions

    def _holds(self, number: int) -> bool:
        try:
            return self._checksum_file(number).read_bytes() == self._checksum(number)
        except FileNotFoundError:
            return False

    def _checksum(self, number: int) -> bytes:
        """Cover the files, and the code that paired the frames with the actions."""
        files = self._rows_file(number), self._actions_file(number)
        code = code_digest("envwrappers.demos", "envwrappers.codec", __name__)
        return identity_of(code, *map(file_digest, files)).encode()

    def _write(self, number: int, demo: Demo, convert: Converter, skips_nulls: bool) -> None:
        actions: list[tuple[int, int]] = []

        def frames() -> Iterator[np.ndarray]:
            for step in demo.steps():
                classes = encode_action(step.action)
                if not (skips_nulls and classes == _NULL_ACTION):
                    actions.append(classes)
                    yield step.frame

        stream = frames()
        chunks = iter(lambda: list(itertools.islice(stream, _CHUNK_STEPS)), [])
        with self._rows_file(number).open("wb") as file:
            for rows in convert(map(np.stack, chunks)):
                file.write(rows.astype(self._dtype).tobytes())
        write_array(self._actions_file(number), np.array(actions, np.int64).reshape(-1, 2))
        write_atomically(self._checksum_file(number), self._checksum(number))

    def _checksum_file(self, number: int) -> Path:
        return self.folder / f"{number}.checksum"

    def _rows_file(self, number: int) -> Path:
        return self.folder / f"{number}.rows"

    def _actions_file(self, number: int) -> Path:
        return self.folder / f"{number}.actions.npy"
