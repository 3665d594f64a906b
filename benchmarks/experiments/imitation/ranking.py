"""Who did better than whom, and whether by more than the intervals (Figures 5A and 6)."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.core.scores import ALL_TASKS, Score
from benchmarks.core.sections import Figure, Section, Table
from benchmarks.experiments.imitation.charts import COLOURS, add_legend, new_chart, png_of
from benchmarks.experiments.imitation.results import Results
from benchmarks.experiments.imitation.settings import CONTROLS, Method


def ranked(results: Results) -> list[Method]:
    """Return the methods, best first. One whose every episode crashed has no place."""
    rates = {method: results.score(method).rate for method in results.settings.methods}
    return sorted((m for m in rates if rates[m] is not None), key=lambda m: -(rates[m] or 0))


def tasks_ahead_of_controls(results: Results, method: Method) -> list[str]:
    """Return where a method beats every control that was run by more than the intervals."""
    controls = [each for each in results.settings.methods if each in CONTROLS]
    return [
        task
        for task in (*results.judged_tasks, ALL_TASKS)
        if controls
        and all(results.score(method, task).beats(results.score(x, task)) for x in controls)
    ]


def ranking_headlines(results: Results) -> Iterator[str]:
    order, label = ranked(results), results.label
    if not order:
        return
    places = (f"{label(method)} {results.score(method)}" for method in order)
    yield f"Success over all tasks, best first, with 95% intervals: {'; '.join(places)}."
    if {"sbc", "random"} <= set(order):
        lead = 100 * ((results.score("sbc").rate or 0) - (results.score("random").rate or 0))
        side = "above" if lead >= 0 else "below"
        yield f"{label('sbc')} is {abs(lead):.0f} points {side} random play."
    if "sbc" in order and (task := results.held_out_task):
        yield (
            f"On {task}, which was kept out of the encoder's training, {label('sbc')} wins "
            f"{results.score('sbc', task)}."
        )
    controls = " and ".join(label(x) for x in results.settings.methods if x in CONTROLS)
    for method in results.settings.learners if controls else ():
        ahead = tasks_ahead_of_controls(results, method)
        tasks = [task for task in ahead if task != ALL_TASKS]
        yield (
            f"{label(method)} {'beats' if ALL_TASKS in ahead else 'does not beat'} {controls} "
            "on average by more than the intervals. "
            f"Tasks where it does: {', '.join(tasks) or 'none'}."
        )


def ranking_section(results: Results) -> Section | None:
    if not (order := ranked(results)):
        return None
    scores = {results.label(method): results.score(method) for method in order}
    beaten = {a: [b for b in scores if scores[a].beats(scores[b])] for a in scores}
    rows = [
        [label, str(score), ", ".join(beaten[label]) or "none"] for label, score in scores.items()
    ]
    ahead = {
        results.label(method): tasks_ahead_of_controls(results, method)
        for method in results.settings.learners
    }
    caption = "Success with 95% intervals, as in the paper's Figures 5A and 6."
    if results.held_out_task:
        caption += " The starred task was kept out of the encoder's training."
    return Section(
        "ranking",
        "Ranking",
        "Best first, over all tasks. An agent is clearly ahead of another when their 95% intervals "
        "do not overlap. Each rests on one training run, whose own luck the intervals leave out.",
        [Table(["Agent", "Success", "Clearly ahead of"], rows)],
        [Figure("success", _draw(results), caption)],
        {"order": list(scores), "clearly_ahead_of": beaten, "clearly_ahead_of_controls_on": ahead},
    )


def percent_with_errors(scores: Sequence[Score]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rates, and how far their intervals reach below and above, for matplotlib."""
    rates = 100 * np.array([np.nan if x.rate is None else x.rate for x in scores])
    bounds = 100 * np.array([x.interval or (np.nan, np.nan) for x in scores]).T
    return rates, np.abs(bounds - rates)


def _draw(results: Results) -> bytes:
    figure, (panel,) = new_chart(3.6)
    methods, tasks = results.settings.methods, [*results.judged_tasks, ALL_TASKS]
    width = 0.8 / len(methods)
    for number, method in enumerate(methods):
        rates, errors = percent_with_errors([results.score(method, task) for task in tasks])
        panel.bar(
            np.arange(len(tasks)) + (number - (len(methods) - 1) / 2) * width,
            rates,
            0.92 * width,
            yerr=errors,
            color=COLOURS[method],
            label=results.label(method),
            error_kw={"linewidth": 0.9, "ecolor": "#333333"},
        )
    names = [task + " *" * (task == results.held_out_task) for task in tasks]
    panel.set_xticks(range(len(tasks)), names)
    panel.set(ylabel="Success (%)", ylim=(0, 102))
    add_legend(figure)
    return png_of(figure)
