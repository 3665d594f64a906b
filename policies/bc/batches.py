"""The order in which BC reads: lanes that each play whole demonstrations, a chunk at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from policies.bc.settings import BCSettings
from policies.tuning.cache import DemoCache


class Place(NamedTuple):
    """Where a lane's chunk begins."""

    demo: int
    start: int


class Batch(NamedTuple):
    """A chunk from each lane, padded where a demonstration ends.

    Attributes:
        frames: uint8 (lane, step, height, width, 3).
        actions: (lane, step, 2), the button and camera classes.
        real: (lane, step), false on padding.
        first: (lane,), true where the memory must start afresh.
    """

    frames: np.ndarray
    actions: np.ndarray
    real: np.ndarray
    first: np.ndarray


def schedule(lengths: Sequence[int], settings: BCSettings) -> Iterator[list[Place | None]]:
    """Yield each update's places. A lane has none once the last epoch has been handed out."""
    rng = np.random.default_rng(settings.seed)
    usable = np.flatnonzero(lengths)
    waiting = (demo for _ in range(settings.epochs) for demo in rng.permutation(usable).tolist())

    def lane() -> Iterator[Place]:
        for demo in waiting:
            for start in range(0, lengths[demo], settings.chunk_steps):
                yield Place(demo, start)

    lanes = [lane() for _ in range(min(settings.lanes, len(usable)))]
    while any(places := [next(each, None) for each in lanes]):
        yield places


def read_batch(cache: DemoCache, places: Sequence[Place | None], chunk_steps: int) -> Batch:
    chunks = {lane: cache.read(*place, chunk_steps) for lane, place in enumerate(places) if place}
    batch = Batch(
        np.zeros((len(places), chunk_steps, *cache.row_shape), np.uint8),
        np.zeros((len(places), chunk_steps, 2), np.int64),
        np.zeros((len(places), chunk_steps), bool),
        np.array([place is None or place.start == 0 for place in places]),
    )
    for lane, (frames, actions) in chunks.items():
        steps = np.s_[lane, : len(frames)]
        batch.frames[steps], batch.actions[steps], batch.real[steps] = frames, actions, True
    return batch
