"""Success rates with their uncertainty."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import scipy  # It loads ``stats`` on first use, which spares every worker a second.

from benchmarks.core.episode import Episode
from envwrappers.actions import STEPS_PER_SECOND

ALL_TASKS = "all tasks"


@dataclass(frozen=True)
class Score:
    """Some episodes, summed up. Only those that were judged count in the rate and its interval.

    Attributes:
        interval: Wilson's 95% interval of the success rate.
        completion_seconds: the mean game time of the successes.
        crashes: attempts that the engine lost, retried or not.
        unjudged: episodes with no verdict, for want of a judge or because they were ``lost``.
        mean_return: of the episodes that were played to their end.
        return_interval: Student's 95% interval of that mean.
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
    lost: int
    mean_return: float | None
    return_interval: tuple[float, float] | None

    @property
    def lacks_judge(self) -> bool:
        """Whether episodes were played and none was judged, so that the return must speak."""
        return not self.judged and self.mean_return is not None

    @property
    def counted(self) -> int:
        """The episodes behind ``headline``."""
        return self.judged or self.unjudged - self.lost

    @property
    def return_text(self) -> str:
        if self.mean_return is None:
            return "-"
        bounds = " ({:.1f} to {:.1f})".format(*self.return_interval) if self.return_interval else ""
        return f"{self.mean_return:.1f}{bounds}"

    @property
    def headline(self) -> str:
        return f"return {self.mean_return:.1f}" if self.lacks_judge else percent(self.rate)

    def beats(self, other: Score) -> bool:
        """Whether this rate is higher by more than the intervals: they do not overlap."""
        return bool(self.interval and other.interval and self.interval[0] > other.interval[1])

    def __str__(self) -> str:
        return self.headline + ("" if self.interval_text == "-" else f" ({self.interval_text})")

    @property
    def interval_text(self) -> str:
        if self.lacks_judge and self.return_interval:
            return "{:.1f} to {:.1f}".format(*self.return_interval)
        return f"{100 * self.interval[0]:.0f}-{self.interval[1]:.0%}" if self.interval else "-"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def students_interval(shares: Sequence[float]) -> tuple[float, float]:
    """Return Student's 95% interval of the mean of two or more shares, within 0 and 1.

    >>> [round(x, 3) for x in students_interval([0.6, 0.7, 0.8])]  # 0.7 +- 4.303 * 0.1 / sqrt(3)
    [0.452, 0.948]
    """
    low, high = interval_of_mean(shares)
    return max(low, 0.0), min(high, 1.0)


def interval_of_mean(values: Sequence[float]) -> tuple[float, float]:
    reach = float(scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values))
    return fmean(values) - reach, fmean(values) + reach


def completion_seconds(episodes: Sequence[Episode]) -> list[float]:
    """Return the game time that each success took."""
    return [episode.steps / STEPS_PER_SECOND for episode in episodes if episode.success]


def score(episodes: Sequence[Episode]) -> Score:
    played = [episode for episode in episodes if not episode.is_lost]
    judged = [episode for episode in played if episode.success is not None]
    returns, seconds = [each.reward for each in played], sum(each.seconds for each in played)
    successes = sum(bool(episode.success) for episode in judged)
    rate = interval = None
    if judged:
        low, high = scipy.stats.binomtest(successes, len(judged)).proportion_ci(method="wilson")
        rate, interval = successes / len(judged), (float(low), float(high))
    return Score(
        judged=len(judged),
        successes=successes,
        rate=rate,
        interval=interval,
        completion_seconds=fmean(completion_seconds(judged)) if successes else None,
        failures=dict(Counter(each.failure for each in played if each.failure).most_common()),
        steps_per_second=sum(each.steps for each in played) / seconds if seconds else None,
        crashes=sum(len(episode.crashes) for episode in episodes),
        unjudged=len(episodes) - len(judged),
        lost=len(episodes) - len(played),
        mean_return=fmean(returns) if returns else None,
        return_interval=interval_of_mean(returns) if len(returns) > 1 else None,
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
