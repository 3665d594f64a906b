"""MineCLIP's scores in the two creative tasks (Table 1, and appendix D's)."""

from __future__ import annotations

from statistics import fmean, pstdev

from benchmarks.core.sections import Section, Table
from benchmarks.experiments.imitation.results import Results
from benchmarks.judges import CREATIVE_PROMPTS


def creative_section(results: Results) -> Section | None:
    settings = results.settings
    if not (tasks := [task for task in settings.tasks if task in CREATIVE_PROMPTS]):
        return None
    labels = [results.label(x, n) for x in settings.methods for n in settings.counts_of(x)]
    data = {task: {label: _summary(results, label, task) for label in labels} for task in tasks}
    return Section(
        "creative",
        "Creative tasks",
        "These have no rule for success. An episode's score is MineCLIP's mean over its steps, and "
        "a cell gives the mean and standard deviation of those. The paper's Table 1.",
        [
            Table(
                ["Agent", *tasks], [[x, *(_cell(data[task][x]) for task in tasks)] for x in labels]
            )
        ],
        data=data,
    )


def _summary(results: Results, label: str, task: str) -> dict[str, float] | None:
    if scores := [x.score for x in results.played(label, task) if x.score is not None]:
        return {"mean": fmean(scores), "deviation": pstdev(scores), "episodes": len(scores)}
    return None


def _cell(summary: dict[str, float] | None) -> str:
    return "{mean:.2f} \N{PLUS-MINUS SIGN} {deviation:.2f}".format(**summary) if summary else "-"
