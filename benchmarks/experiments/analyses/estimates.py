"""Measurements with 95% intervals. The episode is the unit, as its steps are not independent."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest, bootstrap

_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """``value`` is ``None`` with no episodes, and ``interval`` with too few."""

    value: float | None
    interval: tuple[float, float] | None
    episodes: int

    def text(self, form: str) -> str:
        """Write the value and its interval by one format specification, then the episodes.

        >>> share([True, False, False, False]).text(".0%"), share([]).text(".0%")
        ('25% (5%-70%) of 4', '-')
        """
        if self.value is None:
            return "-"
        bounds = f" ({self.interval[0]:{form}}-{self.interval[1]:{form}})" if self.interval else ""
        return f"{self.value:{form}}{bounds} of {self.episodes}"


def share(happened: Sequence[bool]) -> Estimate:
    """Return the share of episodes in which something happened, with Wilson's interval."""
    if not happened:
        return Estimate(None, None, 0)
    low, high = binomtest(sum(happened), len(happened)).proportion_ci(method="wilson")
    return Estimate(sum(happened) / len(happened), (float(low), float(high)), len(happened))


def rate(counts: Sequence[float], lengths: Sequence[float]) -> Estimate:
    """Return the episodes' total count over their total length."""

    def pooled(counts: np.ndarray, lengths: np.ndarray, axis: int) -> np.ndarray:
        return counts.sum(axis) / lengths.sum(axis)

    return _resampled(pooled, counts, lengths)


def median(values: Sequence[float]) -> Estimate:
    return _resampled(np.median, values)


def _resampled(statistic: Callable[..., np.ndarray], *columns: Sequence[float]) -> Estimate:
    samples, episodes = tuple(map(np.array, columns)), len(columns[0])
    if episodes < 2:
        return Estimate(float(statistic(*samples, axis=0)) if episodes else None, None, episodes)
    low, high = bootstrap(
        samples, statistic, n_resamples=_RESAMPLES, paired=True, method="percentile", random_state=0
    ).confidence_interval
    return Estimate(float(statistic(*samples, axis=0)), (float(low), float(high)), episodes)
