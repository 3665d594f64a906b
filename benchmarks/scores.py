"""Success rates with their uncertainty."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.stats import binomtest

from benchmarks.evaluator import Episode

ALL_TASKS = "all tasks"


@dataclass(frozen=True)
class Score:
    """Some episodes, summed up. Those lost to the engine count in neither rate nor interval.

    Attributes:
        interval: Wilson's 95% interval of the success rate.
        crashes: attempts that the engine lost, retried or not.
    """

    judged: int
    successes: int
    rate: float | None
    interval: tuple[float, float] | None
    failures: dict[str, int]
    steps_per_second: float | None
    crashes: int
    unjudged: int


def score(episodes: Sequence[Episode]) -> Score:
    judged = [episode for episode in episodes if episode.success is not None]
    successes = sum(bool(episode.success) for episode in judged)
    rate = interval = speed = None
    if judged:
        low, high = binomtest(successes, len(judged)).proportion_ci(method="wilson")
        rate, interval = successes / len(judged), (float(low), float(high))
        speed = sum(episode.steps for episode in judged) / sum(
            episode.seconds for episode in judged
        )
    return Score(
        judged=len(judged),
        successes=successes,
        rate=rate,
        interval=interval,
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
