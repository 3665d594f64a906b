"""Success against the number of demonstrations (appendix D)."""

from __future__ import annotations

import math
from dataclasses import asdict

import numpy as np

from benchmarks.core.scores import ALL_TASKS
from benchmarks.core.sections import Figure, Section, Table
from benchmarks.experiments.imitation.agents import NAMES
from benchmarks.experiments.imitation.charts import COLOURS, add_legend, new_chart, png_of
from benchmarks.experiments.imitation.ranking import percent_with_errors
from benchmarks.experiments.imitation.results import Results
from benchmarks.experiments.imitation.settings import CONTROLS

_PANELS_PER_ROW = 3
_GAP_BETWEEN_BARS = 0.02  # As a share of the axis, so that no bar hides another.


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
        [Figure("ablation", _draw(results), caption)],
        {
            task: {
                results.label(method, count): asdict(results.score(method, task, count))
                for method in methods
                for count in settings.counts_of(method)
            }
            for task in (*results.judged_tasks, ALL_TASKS)
        },
    )


def _draw(results: Results) -> bytes:
    tasks, counts = [*results.judged_tasks, ALL_TASKS], results.settings.counts
    rows = math.ceil(len(tasks) / _PANELS_PER_ROW)
    columns = math.ceil(len(tasks) / rows)
    learners, gap = results.settings.learners, _GAP_BETWEEN_BARS * (counts[-1] - counts[0])
    figure, panels = new_chart(0.5 + 2.6 * rows, rows, columns, sharey=True)
    for panel, task in zip(panels, tasks, strict=False):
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
    for unused in panels[len(tasks) :]:
        unused.remove()
    figure.supxlabel("Demonstrations", fontsize="medium")
    figure.supylabel("Success (%)", fontsize="medium")
    add_legend(figure)
    return png_of(figure)
