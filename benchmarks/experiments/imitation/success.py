"""The report's sections on success.

They are the ranking (the paper's Figures 5A and 6), the creative tasks' scores (Table 1), success
against the number of demonstrations (appendix D), and the swap of two tasks' folders.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from statistics import fmean, pstdev

import numpy as np

from benchmarks.core.charts import add_legend, new_chart, new_grid, png_of
from benchmarks.core.episode import Episode
from benchmarks.core.scores import ALL_TASKS, Score, score
from benchmarks.core.sections import Figure, Section, Table
from benchmarks.experiments.imitation.agents import NAMES
from benchmarks.experiments.imitation.results import COLOURS, Results, swapped_label
from benchmarks.experiments.imitation.settings import CONTROLS, SWAP_TASKS, Method
from benchmarks.judges import CREATIVE_PROMPTS

_GAP_BETWEEN_BARS = 0.02  # As a share of the axis, so that no bar hides another.

_NOTHING = "nothing"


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
        [Figure("success", _draw_ranking(results), caption)],
        {"order": list(scores), "clearly_ahead_of": beaten, "clearly_ahead_of_controls_on": ahead},
    )


def percent_with_errors(scores: Sequence[Score]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rates, and how far their intervals reach below and above, for matplotlib."""
    rates = 100 * np.array([np.nan if x.rate is None else x.rate for x in scores])
    bounds = 100 * np.array([x.interval or (np.nan, np.nan) for x in scores]).T
    return rates, np.abs(bounds - rates)


def _draw_ranking(results: Results) -> bytes:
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


def creative_section(results: Results) -> Section | None:
    settings = results.settings
    if not (tasks := [task for task in settings.tasks if task in CREATIVE_PROMPTS]):
        return None
    labels = [results.label(x, n) for x in settings.methods for n in settings.counts_of(x)]
    data = {
        task: {label: _creative_summary(results, label, task) for label in labels} for task in tasks
    }
    return Section(
        "creative",
        "Creative tasks",
        "These have no rule for success. An episode's score is MineCLIP's mean over its steps, and "
        "a cell gives the mean and standard deviation of those. The paper's Table 1.",
        [
            Table(
                ["Agent", *tasks],
                [[x, *(_creative_cell(data[task][x]) for task in tasks)] for x in labels],
            )
        ],
        data=data,
    )


def _creative_summary(results: Results, label: str, task: str) -> dict[str, float] | None:
    if scores := [x.score for x in results.played(label, task) if x.score is not None]:
        return {"mean": fmean(scores), "deviation": pstdev(scores), "episodes": len(scores)}
    return None


def _creative_cell(summary: dict[str, float] | None) -> str:
    return "{mean:.2f} \N{PLUS-MINUS SIGN} {deviation:.2f}".format(**summary) if summary else "-"


def ablation_section(results: Results) -> Section | None:
    settings = results.settings
    methods, counts = settings.learners, settings.counts
    if not (results.judged_tasks and any(len(settings.counts_of(x)) > 1 for x in methods)):
        return None
    rows = [[str(n), *(str(results.score(x, count=n)) for x in methods)] for n in counts]
    caption = "Bars are 95% intervals, and dashed lines are the controls. The paper's Figure 12."
    return Section(
        "ablation",
        "Success against demonstrations",
        "Each agent gets the first so many of the same folder. The table is over all tasks.",
        [Table(["Demonstrations", *(NAMES[method] for method in methods)], rows)],
        [Figure("ablation", _draw_ablation(results), caption)],
        {
            task: {
                results.label(method, count): asdict(results.score(method, task, count))
                for method in methods
                for count in settings.counts_of(method)
            }
            for task in (*results.judged_tasks, ALL_TASKS)
        },
    )


def _draw_ablation(results: Results) -> bytes:
    tasks, counts = [*results.judged_tasks, ALL_TASKS], results.settings.counts
    learners, gap = results.settings.learners, _GAP_BETWEEN_BARS * (counts[-1] - counts[0])
    figure, panels = new_grid(len(tasks), "Demonstrations", "Success (%)")
    for panel, task in zip(panels, tasks, strict=True):
        for method in results.settings.methods:
            given = results.settings.counts_of(method)
            rates, errors = percent_with_errors([results.score(method, task, n) for n in given])
            style = {"color": COLOURS[method], "label": NAMES[method]}
            if method in CONTROLS:
                panel.axhline(rates[0], linestyle="--", linewidth=1.2, **style)
            else:
                places = np.add(given, gap * (learners.index(method) - (len(learners) - 1) / 2))
                panel.errorbar(places, rates, errors, fmt="o-", elinewidth=0.8, capsize=3, **style)
        panel.set(title=task + " *" * (task == results.held_out_task), ylim=(-3, 103))
        panel.set_xticks(counts)
    add_legend(figure)
    return png_of(figure)


def swap_headlines(results: Results) -> Iterator[str]:
    if results.settings.swaps_folders:
        clauses = (
            f"with the {folder} folder it collects "
            + " and ".join(
                f"{item.lower()} in {score(_played(results, folder, judge))}"
                for judge, item in SWAP_TASKS.items()
            )
            for folder in SWAP_TASKS
        )
        verdict = "swaps" if _swaps(results) else "does not swap"
        yield (
            f"In the same scenes, swapping the folder {verdict} S-BC's behaviour by more than the "
            f"intervals: {'; '.join(clauses)}."
        )


def swap_section(results: Results) -> Section | None:
    if not results.settings.swaps_folders:
        return None
    scores = {
        folder: {judge: score(_played(results, folder, judge)) for judge in SWAP_TASKS}
        for folder in SWAP_TASKS
    }
    firsts = {folder: _first_collected(_played(results, folder, folder)) for folder in SWAP_TASKS}
    items = [*SWAP_TASKS.values(), _NOTHING]
    return Section(
        "swap",
        "Swapping the folder",
        f"A seed gives both harvest tasks the same scene. {results.label('sbc')} plays each with "
        "each folder, and nothing else changes. Neither judge minds the other item, so an agent "
        "has until the time limit to come upon it. The second table counts what it took first, "
        "in the episodes of its own folder's task.",
        [
            Table(
                ["Folder", *(f"Judged as {judge}" for judge in SWAP_TASKS)],
                [[folder, *map(str, row.values())] for folder, row in scores.items()],
            ),
            Table(
                ["Folder", *(f"{item.capitalize()} first" for item in items[:-1]), "Neither"],
                [[folder, *(str(row[item]) for item in items)] for folder, row in firsts.items()],
            ),
        ],
        data={
            "scores": {
                folder: {judge: asdict(each) for judge, each in row.items()}
                for folder, row in scores.items()
            },
            "first_collected": firsts,
            "swaps": _swaps(results),
        },
    )


def _swaps(results: Results) -> bool:
    """Whether each judge prefers its own folder's agent, by more than the intervals."""
    return all(
        score(_played(results, judge, judge)).beats(score(_played(results, folder, judge)))
        for judge in SWAP_TASKS
        for folder in SWAP_TASKS
        if folder != judge
    )


def _played(results: Results, folder: str, judge: str) -> list[Episode]:
    label = results.label("sbc")
    return results.played(label if folder == judge else swapped_label(label, folder), judge)


def _first_collected(episodes: list[Episode]) -> Counter[str]:
    return Counter(next(iter(x.notes["collected"]), _NOTHING) for x in episodes if x.notes)
