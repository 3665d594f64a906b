"""Score against the number of demonstrations, and against the time to get ready.

Returns differ in size from task to task, so each is scaled: random play is 0, and the teacher 1.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any

import numpy as np
from scipy.stats import binomtest

from benchmarks.core.charts import add_legend, new_chart, new_grid, png_of
from benchmarks.core.players import TEACHER
from benchmarks.core.scores import ALL_TASKS, interval_of_mean
from benchmarks.core.sections import Figure, Section, Table
from benchmarks.experiments.imitation.agents import NAMES
from benchmarks.experiments.imitation.replay import REPLAY
from benchmarks.experiments.imitation.results import COLOURS, Results
from benchmarks.experiments.imitation.settings import Method

_ALIKE_RANGE = 0.1


@dataclass(frozen=True)
class Point:
    """A method's scaled score from so many demonstrations, and its mean time to get ready."""

    demonstrations: int
    score: float
    interval: tuple[float, float] | None
    seconds: float

    def __str__(self) -> str:
        bounds = " ({:.2f} to {:.2f})".format(*self.interval) if self.interval else ""
        return f"{self.score:.2f}{bounds}"


def wider_interval(
    by_seed: Mapping[int, float], sets: Sequence[Sequence[int]], tasks: int = 1
) -> tuple[float, float] | None:
    """Return Student's 95% interval over the sets' means or over the seeds, whichever is wider.

    The first holds a set's own luck, and the second guards against a few sets that happen to agree.
    Episodes that all end alike have no spread to go by, so theirs is at least as wide as Wilson's.
    A seed's score is its mean over so many ``tasks``.

    >>> scores = {0: 0.6, 1: 0.7, 2: 0.8, 3: 0.6, 4: 0.7, 5: 0.8}
    >>> [round(x, 3) for x in wider_interval(scores, [(0, 3), (1, 4), (2, 5)])]  # t = 4.303
    [0.452, 0.948]
    >>> [round(x, 3) for x in wider_interval(scores, [(0, 2), (1, 4), (3, 5)])]  # t = 2.571
    [0.606, 0.794]
    >>> [round(x, 3) for x in wider_interval(dict.fromkeys(range(9), 1.0), [])]  # 9 / (9 + 1.96^2)
    [0.701, 1.0]
    """
    played = ([by_seed[seed] for seed in seeds if seed in by_seed] for seeds in sets)
    samples = [*by_seed.values()], [fmean(each) for each in played if each]
    intervals = [interval_of_mean(sample) for sample in samples if len(sample) > 1]
    if not intervals:
        return None
    mean, reach = fmean(by_seed.values()), max(high - low for low, high in intervals) / 2
    if np.ptp(samples[0]) >= _ALIKE_RANGE:
        return mean - reach, mean + reach
    episodes = tasks * len(by_seed)
    wins = binomtest(round(min(max(mean, 0), 1) * episodes), episodes)
    low, high = (float(x - wins.statistic) for x in wins.proportion_ci(method="wilson"))
    return mean + min(-reach, low), mean + max(reach, high)


def _values(results: Results, label: str, task: str) -> dict[int, float]:
    """Return each seed's return in a scenario, and elsewhere whether it was won."""
    by_return = task in results.settings.scenarios
    return {
        x.seed: x.reward if by_return or x.success is None else float(x.success)
        for x in results.played(label, task)
        if not x.is_lost
    }


def _scales(results: Results) -> dict[str, tuple[float, float]]:
    """Return random play's mean and the teacher's, in each task where the teacher is ahead."""
    scales = {}
    for task in results.settings.tasks if results.settings.has_curves else ():
        low, high = (_values(results, x, task).values() for x in (NAMES["random"], TEACHER))
        if low and high and fmean(high) > fmean(low):
            scales[task] = fmean(low), fmean(high)
    return scales


def _point(results: Results, label: str, count: int, tasks: Sequence[str]) -> Point | None:
    """Return a player's mean over these tasks, on the seeds that it finished in all of them."""
    settings, scales = results.settings, _scales(results)
    values = {task: _values(results, label, task) for task in tasks}
    scaled = {
        seed: fmean((values[x][seed] - scales[x][0]) / np.ptp(scales[x]) for x in tasks)
        for seed in settings.seeds
        if all(seed in each for each in values.values())
    }
    if not scaled:
        return None
    sets = [settings.seeds_of(number) for number in range(settings.demo_sets)]
    times = [x.seconds for x in results.timings(label, tasks)]
    interval = wider_interval(scaled, sets, len(tasks))
    return Point(count, fmean(scaled.values()), interval, fmean(times or [0]))


def _groups(results: Results) -> dict[str, list[str]]:
    """Return each task that has a scale, and then all of them together."""
    tasks = [*_scales(results)]
    return {task: [task] for task in tasks} | ({ALL_TASKS: tasks} if tasks else {})


def curves_of(results: Results) -> dict[str, dict[Method, list[Point]]]:
    """Return the points of each task that has a scale, and those of their mean."""
    settings = results.settings

    def line(method: Method, tasks: Sequence[str]) -> list[Point]:
        counts = settings.counts_of(method)
        return [x for n in counts if (x := _point(results, results.label(method, n), n, tasks))]

    return {
        name: {method: line(method, tasks) for method in settings.learners}
        for name, tasks in _groups(results).items()
    }


def replay_scores(results: Results) -> dict[str, Point]:
    groups = _groups(results).items()
    return {name: x for name, tasks in groups if (x := _point(results, REPLAY, 1, tasks))}


def curve_headlines(results: Results) -> Iterator[str]:
    if curves := curves_of(results):
        lasts = ((method, line[-1]) for method, line in curves[ALL_TASKS].items() if line)
        scores = "; ".join(f"{results.label(x, last.demonstrations)} {last}" for x, last in lasts)
        yield f"With random play at 0 and the teacher at 1, the mean score is: {scores}."
    unscaled = [task for task in results.settings.tasks if task not in curves]
    if results.settings.has_curves and unscaled:
        yield f"The teacher is not ahead of random play in {', '.join(unscaled)}: it has no curve."


def curve_section(results: Results) -> Section | None:
    if not (curves := curves_of(results)):
        return None
    scales, means = _scales(results), curves[ALL_TASKS]
    cells = {
        (method, point.demonstrations, task): str(point)
        for task, lines in curves.items()
        for method, line in lines.items()
        for point in line
    }
    rows = [
        [
            results.label(method, point.demonstrations),
            *(cells[method, point.demonstrations, task] for task in curves),
            f"{point.seconds:,.1f} s",
        ]
        for method, line in means.items()
        for point in line
    ]
    replays = replay_scores(results)
    rows.append([REPLAY, *(str(replays.get(task, "")) for task in curves), ""])
    ends = [[task, f"{low:,.2f}", f"{high:,.2f}"] for task, (low, high) in scales.items()]
    return Section(
        "curves",
        "Score against demonstrations and time",
        "Random play is 0 and the teacher 1, by their means on the same seeds, whose own error the "
        f"intervals leave out. Each of {results.settings.demo_sets} set(s) of demonstrations makes "
        "its own agents. An interval is Student's at 95%, over the sets or over the seeds, "
        "whichever is wider, or Wilson's where all episodes end alike. "
        f"The {REPLAY} repeats a set's first demonstration without looking.",
        [Table(["Agent", *curves, "Ready in"], rows), Table(["Task", "Random", "Teacher"], ends)],
        [
            Figure("curves", _draw_counts(curves, replays), "Against the demonstrations' number."),
            Figure("curves-time", _draw_times(means), "The mean, against the time to get ready."),
        ],
        {
            "scales": scales,
            "replay": {task: asdict(point) for task, point in replays.items()},
            "points": {
                task: {NAMES[method]: [*map(asdict, line)] for method, line in lines.items()}
                for task, lines in curves.items()
            },
        },
    )


def _draw_counts(
    curves: Mapping[str, Mapping[Method, Sequence[Point]]], replays: Mapping[str, Point]
) -> bytes:
    figure, panels = new_grid(len(curves), "Demonstrations", "Score")
    for panel, (task, lines) in zip(panels, curves.items(), strict=True):
        _draw_lines(panel, lines, "demonstrations")
        if task in replays:
            panel.axhline(replays[task].score, color=COLOURS["vpt"], linestyle=":", label=REPLAY)
        counts = sorted({point.demonstrations for line in lines.values() for point in line})
        panel.set_title(task)
        panel.set_xticks(counts, map(str, counts))
        panel.minorticks_off()
    add_legend(figure)
    return png_of(figure)


def _draw_times(lines: Mapping[Method, Sequence[Point]]) -> bytes:
    figure, (panel,) = new_chart(3.6)
    _draw_lines(panel, lines, "seconds")
    for point in (point for line in lines.values() for point in line):
        place = point.seconds, point.score
        panel.annotate(point.demonstrations, place, (5, 5), textcoords="offset points")
    panel.set(xlabel="Seconds to get ready; the numbers count demonstrations", ylabel="Score")
    add_legend(figure)
    return png_of(figure)


def _draw_lines(panel: Any, lines: Mapping[Method, Sequence[Point]], across: str) -> None:
    for method, line in lines.items():
        places, scores = [getattr(x, across) for x in line], [x.score for x in line]
        ends = np.array([x.interval or (np.nan, np.nan) for x in line]).reshape(-1, 2)
        errors = np.abs(ends.T - scores)
        style = {"color": COLOURS[method], "label": NAMES[method], "elinewidth": 0.8, "capsize": 3}
        panel.errorbar(places, scores, errors, fmt="o-", **style)
    for end in (0, 1):
        panel.axhline(end, color=COLOURS["random"], linestyle="--", linewidth=1.2)
    panel.set_xscale("log")
