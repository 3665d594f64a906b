"""Times fast paths beside their baseline."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from envwrappers.runtime.progress import track


@dataclass(frozen=True)
class Conditions:
    """What all the rows of a run share.

    Attributes:
        small: shrink the work to a few seconds, which checks the rows and measures nothing.
    """

    device: str = "cpu"
    threads: int = 1
    small: bool = False


@dataclass(frozen=True)
class Row:
    """A fast path against its baseline.

    Attributes:
        unit: what the times are for, such as a step or a query.
        target: the speed-up that is aimed at.
        agreement: how the fast path's outputs compare with the baseline's.
    """

    work: str
    unit: str
    baseline_ms: float
    fast_ms: float
    target: float | None
    agreement: str

    @property
    def speed_up(self) -> float:
        return self.baseline_ms / self.fast_ms


def median_ms(
    description: str, contenders: Mapping[str, Callable[[int], object]], rounds: int
) -> dict[str, float]:
    """Return each contender's median time, after a round that is not counted.

    They take turns, so that a machine's changing load falls on all alike. Each is called with
    the round's number, from 0 to ``rounds``, and must not return before its device is done.
    """
    times_ms: dict[str, list[float]] = {name: [] for name in contenders}
    for number in track(range(rounds + 1), description):
        for name, contender in contenders.items():
            started = time.perf_counter()
            contender(number)
            times_ms[name].append(1000 * (time.perf_counter() - started))
    return {name: statistics.median(times[1:]) for name, times in times_ms.items()}
