"""Differences between two players that met the same scenes, with an interval and a test.

The seed is the unit. Its episodes in several tasks or viewpoints share a scene or the policy's
random numbers, so they are summed, and never counted as independent.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from benchmarks.core.episode import Episode

Measure = Literal["success", "return"]

ALARM_LEVEL = 0.05
_RANDOM_SIGNS = 9_999
_MAX_EXACT_TOTAL = 100_000


@dataclass(frozen=True)
class Difference:
    """The first player's mean less the second's.

    Attributes:
        pairs: episodes that both finished, with a verdict if the measure is success.
        ahead: pairs in which the first did better. In ``behind`` it did worse.
        interval: 95%; ``None`` with one seed.
        p_value: two-sided, of the hypothesis that the two could swap places on any seed.
    """

    mean: float
    interval: tuple[float, float] | None
    p_value: float
    pairs: int
    ahead: int
    behind: int


def paired_difference(
    first: Sequence[Episode], second: Sequence[Episode], measure: Measure
) -> Difference | None:
    """Pair the episodes by task and seed. With no pair there is no difference."""
    ours, theirs = _values(first, measure), _values(second, measure)
    by_seed: dict[int, list[float]] = defaultdict(list)
    for task, seed in sorted(ours.keys() & theirs.keys()):
        by_seed[seed].append(ours[task, seed] - theirs[task, seed])
    if not by_seed:
        return None
    gaps = np.concatenate([*by_seed.values()])
    sums, counts = (np.array([*map(total, by_seed.values())]) for total in (sum, len))
    interval = _interval(sums, counts, measure) if len(sums) > 1 else None
    ahead, behind = int((gaps > 0).sum()), int((gaps < 0).sum())
    return Difference(float(gaps.mean()), interval, sign_flip_test(sums), len(gaps), ahead, behind)


def sign_flip_test(gaps: np.ndarray) -> float:
    """Return the chance of a sum this far from 0, if each gap were as likely to have either sign.

    For wins and losses this is McNemar's exact test.

    >>> sign_flip_test(np.array([1, 1, 1, 1, 1, 1, 0]))  # 2 of 2 ** 6
    0.03125
    """
    sizes = np.abs(gaps[gaps != 0])
    if len(sizes) < 2:
        return 1.0
    if (sizes == sizes.round()).all() and sizes.sum() <= _MAX_EXACT_TOTAL:
        chances = np.ones(1)  # Of each total of the gaps that come out positive.
        for size in sizes.astype(int):
            chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
        totals = 2 * np.arange(len(chances)) - sizes.sum()
        return min(1.0, float(chances[np.abs(totals) >= abs(gaps.sum())].sum()))
    if 2 ** len(sizes) <= _RANDOM_SIGNS:
        flips = np.arange(2 ** len(sizes))[:, None] >> np.arange(len(sizes)) & 1
        observed = 0
    else:  # What was observed counts as one more draw, which keeps the test at its level.
        flips = np.random.default_rng(0).integers(2, size=(_RANDOM_SIGNS, len(sizes)), dtype="i1")
        observed = 1
    as_far = np.abs((2 * flips - 1) @ sizes) >= abs(gaps.sum()) - 1e-9 * sizes.sum()
    return float((as_far.sum() + observed) / (len(flips) + observed))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust tests that are read together, so that any false alarm among them is as rare as one.

    >>> holm([0.04, 0.01, 0.5])
    [0.08, 0.03, 0.5]
    """
    order = np.argsort(p_values)
    adjusted = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1.0)[np.argsort(order)].tolist()


def _values(episodes: Sequence[Episode], measure: Measure) -> dict[tuple[str, int], float]:
    values = {(x.task, x.seed): x.success if measure == "success" else x.reward for x in episodes}
    lost = {(x.task, x.seed) for x in episodes if x.is_lost}
    return {key: float(x) for key, x in values.items() if x is not None and key not in lost}


def _interval(sums: np.ndarray, counts: np.ndarray, measure: Measure) -> tuple[float, float]:
    """Student's interval of a ratio of sums over seeds."""
    mean, quantile = sums.sum() / counts.sum(), scipy.stats.t.ppf(0.975, len(sums) - 1)
    if measure == "success":
        # Bonett and Price's adjustment, one more win for each side. Without it, a few seeds on
        # which both agree would claim to prove them equal.
        sums, counts = np.append(sums, [1, -1]), np.append(counts, [1, 1])
    centre = sums.sum() / counts.sum()
    reach = quantile * np.std(sums - centre * counts, ddof=1) / counts.mean() / np.sqrt(len(sums))
    low, high = min(centre - reach, mean), max(centre + reach, mean)
    bound = 1.0 if measure == "success" else np.inf
    return float(max(low, -bound)), float(min(high, bound))
