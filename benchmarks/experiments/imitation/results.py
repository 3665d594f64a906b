"""A finished comparison, as the report's sections look things up in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from benchmarks.core.episode import Episode
from benchmarks.core.scores import ALL_TASKS, Score, score
from benchmarks.experiments.imitation.agents import NAMES, Learner, label_of
from benchmarks.experiments.imitation.demonstrations import DemoSet
from benchmarks.experiments.imitation.jobs import Timing
from benchmarks.experiments.imitation.settings import CONTROLS, HELD_OUT_TASKS, Method, Settings
from benchmarks.judges import CREATIVE_PROMPTS

COLOURS: dict[Method, str] = {
    "sbc": "#2a8a5a",
    "bc": "#3b73b9",
    "gail": "#e08a1e",
    "vpt": "#7b7f87",
    "random": "#b9bdc4",
}


@dataclass(frozen=True)
class Results:
    """Wherever a ``count`` of demonstrations is left out, the largest is meant.

    ``demo_sets`` and ``learner`` give each task's first set.
    """

    settings: Settings
    demo_sets: Mapping[str, DemoSet]
    learners: Sequence[Learner]
    episodes: Sequence[Episode]

    @property
    def judged_tasks(self) -> list[str]:
        """The tasks that are won or lost, unlike the creative ones and the scenarios."""
        graded = {*CREATIVE_PROMPTS, *self.settings.scenarios}
        return [task for task in self.settings.tasks if task not in graded]

    @property
    def held_out_task(self) -> str | None:
        task = HELD_OUT_TASKS.get(self.settings.encoder_source)
        applies = self.settings.env == "doom" and self.settings.uses_encoder
        return task if applies and task in self.settings.tasks else None

    def label(self, method: Method, count: int | None = None) -> str:
        if method in CONTROLS:
            return NAMES[method]
        return label_of(method, count or self.settings.counts[-1])

    def learner(self, method: Method, task: str, count: int | None = None) -> Learner:
        label = self.label(method, count)
        return next(x for x in self.learners if (x.label, x.task) == (label, task))

    def timings(self, label: str, tasks: Sequence[str]) -> list[Timing]:
        """Return those of every set's agents."""
        return [x.timing for x in self.learners if x.label == label and x.task in tasks]

    def played(self, label: str, task: str = ALL_TASKS) -> list[Episode]:
        tasks = self.judged_tasks if task == ALL_TASKS else [task]
        return [x for x in self.episodes if x.condition == label and x.task in tasks]

    def score(self, method: Method, task: str = ALL_TASKS, count: int | None = None) -> Score:
        return score(self.played(self.label(method, count), task))


def swapped_label(label: str, folder_task: str) -> str:
    return f"{label} with the {folder_task} folder"
