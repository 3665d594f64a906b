"""Success rates with their uncertainty."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import scipy  # It loads ``stats`` on first use, which spares every worker a second.

from benchmarks.episode import Episode
from envwrappers.actions import STEPS_PER_SECOND

ALL_TASKS = "all tasks"


@dataclass(frozen=True)
class Score:
    """Some episodes, summed up. Those lost to the engine count in neither rate nor interval.

    Attributes:
        interval: Wilson's 95% interval of the success rate.
        completion_seconds: the mean game time of the successes.
        crashes: attempts that the engine lost, retried or not.
    """

    judged: int
    successes: int
    rate: float | None
    interval: tuple[float, float] | None
    completion_seconds: float | None
    failures: dict[str, int]
    steps_per_second: float | None
    crashes: int
    unjudged: int

    def beats(self, other: Score) -> bool:
        """Whether this rate is higher by more than the intervals: they do not overlap."""
        return bool(self.interval and other.interval and self.interval[0] > other.interval[1])

    def __str__(self) -> str:
        return percent(self.rate) + (f" ({self.interval_text})" if self.interval else "")

    @property
    def interval_text(self) -> str:
        return f"{100 * self.interval[0]:.0f}-{self.interval[1]:.0%}" if self.interval else "-"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def students_interval(shares: Sequence[float]) -> tuple[float, float]:
    """Return Student's 95% interval of the mean of two or more shares, within 0 and 1.

    >>> [round(x, 3) for x in students_interval([0.6, 0.7, 0.8])]  # 0.7 +- 4.303 * 0.1 / sqrt(3)
    [0.452, 0.948]
    """
    reach = float(scipy.stats.t.ppf(0.975, len(shares) - 1) * scipy.stats.sem(shares))
    return max(fmean(shares) - reach, 0.0), min(fmean(shares) + reach, 1.0)


def completion_seconds(episodes: Sequence[Episode]) -> list[float]:
    """Return the game time that each success took."""
    return [episode.steps / STEPS_PER_SECOND for episode in episodes if episode.success]


def score(episodes: Sequence[Episode]) -> Score:
    judged = [episode for episode in episodes if episode.success is not None]
    successes = sum(bool(episode.success) for episode in judged)
    rate = interval = speed = None
    if judged:
        low, high = scipy.stats.binomtest(successes, len(judged)).proportion_ci(method="wilson")
        rate, interval = successes / len(judged), (float(low), float(high))
        speed = sum(episode.steps for episode in judged) / sum(
            episode.seconds for episode in judged
        )
    return Score(
        judged=len(judged),
        successes=successes,
        rate=rate,
        interval=interval,
        completion_seconds=fmean(completion_seconds(judged)) if successes else None,
        failures=dict(Counter(each.failure for each in judged if each.failure).most_common()),
        steps_per_second=speed,
        crashes=sum(len(episode.crashes) for episode in episodes),
        unjudged=len(episodes) - len(judged),
    )


def score_table(episodes: Sequence[Episode]) -> dict[str, dict[str, Score]]:
    """Return scores by task and then by condition, with a last row that pools the tasks."""
    conditions = dict.fromkeys(episode.condition for episode in episodes)
    tasks = dict.fromkeys(episode.task for episode in episodes)
    return {
        task: {
            condition: score(
                [e for e in episodes if e.condition == condition and task in (e.task, ALL_TASKS)]
            )
            for condition in conditions
        }
        for task in (*tasks, ALL_TASKS)
    }
