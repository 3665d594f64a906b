"""How long the successes took (Figure 5B), and how long each agent took to get ready (Figure 4)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from statistics import fmean

import numpy as np

from benchmarks.core.charts import add_legend, new_chart, png_of
from benchmarks.core.scores import Score, completion_seconds
from benchmarks.core.sections import Figure, Section, Table
from benchmarks.experiments.imitation.agents import NAMES
from benchmarks.experiments.imitation.jobs import Timing
from benchmarks.experiments.imitation.results import COLOURS, Results
from benchmarks.experiments.imitation.settings import Method


def completion_section(results: Results) -> Section | None:
    if not (tasks := results.judged_tasks):
        return None
    methods = results.settings.methods
    rows = [[task, *(_completion(results.score(x, task)) for x in methods)] for task in tasks]
    caption = (
        "A dot for each success, and a line at their mean. A gap is an agent that never won. "
        "The paper's Figure 5B."
    )
    return Section(
        "completion",
        "Completion time",
        "The mean game time of the successes, at 20 steps a second, and how many there were.",
        [Table(["Task", *map(results.label, methods)], rows)],
        [Figure("completion", _draw_completion(results), caption)],
        {
            task: {results.label(x): results.score(x, task).completion_seconds for x in methods}
            for task in tasks
        },
    )


def readiness_headlines(results: Results) -> Iterator[str]:
    if learners := results.settings.learners:
        means = {method: _mean_seconds_to_ready(results, method) for method in learners}
        times = (
            f"{results.label(x)} {means[x]:,.1f} s" for x in sorted(means, key=means.__getitem__)
        )
        yield f"Mean time to get ready for a task, soonest first: {'; '.join(times)}."


def readiness_section(results: Results) -> Section | None:
    if not (methods := results.settings.learners):
        return None
    rows = []
    for task in results.settings.tasks:
        rows.append([task, *(_cell(results.timings(results.label(x), [task])) for x in methods)])
    rows.append(["mean", *(f"{_mean_seconds_to_ready(results, x):,.1f} s" for x in methods)])
    data: dict[str, dict[str, object]] = {task: {} for task in results.settings.tasks}
    for learner in (x for x in results.learners if not x.demo_set):
        data[learner.task][learner.label] = asdict(learner.timing)
    conditions = sorted({each for x in results.learners for each in x.timing.sittings})
    return Section(
        "readiness",
        "Time to get ready",
        "Wall-clock time from the folder of videos to a saved policy, with no cache: indexing for "
        "S-BC, and training for the others. A resumed agent's time covers all its attempts. "
        f"Measured on {'; or on '.join(conditions)}.",
        [Table(["Task", *map(results.label, methods)], rows)],
        [
            Figure(
                "readiness", _draw_readiness(results), "The mean over tasks; the paper's Figure 4."
            )
        ],
        data,
    )


def _completion(score: Score) -> str:
    if score.completion_seconds is None:
        return "-"
    return f"{score.completion_seconds:.1f} s ({score.successes})"


def _cell(timings: Sequence[Timing]) -> str:
    is_resumed = any(len(x.sittings) > 1 for x in timings)
    return f"{fmean(x.seconds for x in timings):,.1f} s" + ", resumed" * is_resumed


def _mean_seconds_to_ready(results: Results, method: Method) -> float:
    return fmean(x.seconds for x in results.timings(results.label(method), results.settings.tasks))


def _draw_completion(results: Results) -> bytes:
    methods, tasks = results.settings.methods, results.judged_tasks
    figure, panels = new_chart(3.0, columns=len(tasks))
    jitter = np.random.default_rng(0)
    for panel, task in zip(panels, tasks, strict=True):
        for place, method in enumerate(methods):
            seconds = completion_seconds(results.played(results.label(method), task))
            across = place + jitter.uniform(-0.25, 0.25, len(seconds))
            label = results.label(method)
            panel.scatter(across, seconds, 16, COLOURS[method], alpha=0.7, lw=0, label=label)
            if seconds:
                panel.hlines(fmean(seconds), place - 0.4, place + 0.4, "#222222")
        panel.set(title=task, xticks=[], xlim=(-0.6, len(methods) - 0.4))
        panel.set_ylim(0, 1.05 * max(1, panel.get_ylim()[1]))
    panels[0].set_ylabel("Seconds of game time")
    add_legend(figure)
    return png_of(figure)


def _draw_readiness(results: Results) -> bytes:
    methods = results.settings.learners
    figure, (panel,) = new_chart(0.8 + 0.4 * len(methods))
    seconds = [_mean_seconds_to_ready(results, method) for method in methods]
    bars = panel.barh(
        [NAMES[x] for x in methods], seconds, 0.7, color=[COLOURS[x] for x in methods]
    )
    panel.bar_label(bars, fmt="{:,.1f} s", padding=4)
    panel.invert_yaxis()
    panel.grid(visible=False)
    panel.margins(x=0.1)
    panel.set_xlabel(f"Seconds, with {results.settings.counts[-1]} demonstrations")
    return png_of(figure)
