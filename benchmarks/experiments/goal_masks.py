"""Measures the masks from clicks, boxes and words against Doom's exact ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
import tyro
from rich import box
from rich.console import Console
from rich.table import Table
from scipy import ndimage

from benchmarks.core.journal import Journal
from benchmarks.core.players import model_identity
from benchmarks.core.results import write_results
from benchmarks.core.settings import (
    SeedSettings,
    require_known_tasks,
)
from envwrappers import INTERACTION12, GoalNotFound
from envwrappers.goals import mask_iou
from envwrappers.minestudio.scenes import SCENES
from envwrappers.runtime.identity import identity_of
from envwrappers.runtime.progress import track
from envwrappers.tasks import LANDMARK_OFFSET
from policies.prompting import GoalPrompter, Marks, PromptSettings

HIT_IOU = 0.5

# Minecraft's own prompts, less the words that choose among look-alikes: any of them is a hit.
_WORDS = {task: scene.prompt for task, scene in SCENES.items()} | {
    "hunt_fence": "the sheep",
    "interact_chest": "the chest",
    "interact_house": "the roof",  # That is what Doom's task masks.
}
_ABSENT_WORDS = ("the giraffe", "the bicycle", "the dog", "the stretcher")


@dataclass(frozen=True, kw_only=True)
class Settings(SeedSettings):
    """Measure the masks from clicks, boxes and words against Doom's exact ones."""

    task: tuple[str, ...] = INTERACTION12
    """The tasks whose goal views are used."""
    episodes: int = 2
    """Episodes of each task, each of which gives one goal view."""
    prompting: tyro.conf.OmitArgPrefixes[PromptSettings] = PromptSettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_known_tasks("doom", self.task, INTERACTION12)
        if not self.task:
            raise ValueError("Give at least one task.")


@dataclass(frozen=True)
class Measure:
    """One goal view.

    Attributes:
        text_iou: with the look-alike that it fits best; ``None`` if the pointer found nothing.
        absent_found: how many of the things that no scene has were found all the same.
    """

    task: str
    seed: int
    click_iou: float
    box_iou: float
    text_iou: float | None
    absent_found: int


def innermost_point(mask: np.ndarray) -> tuple[int, int]:
    """Return the (x, y) furthest from the mask's edge, which is the usual stand-in for a click."""
    depth = ndimage.distance_transform_edt(np.pad(mask, 1))[1:-1, 1:-1]
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    return int(x), int(y)


def measure(prompter: GoalPrompter, task: str, seed: int) -> Measure:
    with gym.make("CrossView-Doom-v0", task=task, instance_masks=True) as env:
        obs, info = env.reset(seed=seed)
    view, instances = obs["goal_view"], info["goal_instances"]
    target = instances == 1
    rows, columns = np.nonzero(target)
    bounds = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1

    def mask_from(marks: Marks) -> np.ndarray:
        try:
            return prompter.load_segmenter().segment(view, marks)
        except GoalNotFound:
            return np.zeros_like(target)

    def pointed_at(words: str) -> Marks | None:
        try:
            return prompter.load_pointer().locate(view, words)
        except GoalNotFound:
            return None

    text_iou = None
    if marks := pointed_at(_WORDS[task]):
        mask = mask_from(marks)
        alike = [number for number in np.unique(instances) if 0 < number < LANDMARK_OFFSET]
        text_iou = max(mask_iou(mask, instances == number) for number in alike)
    return Measure(
        task,
        seed,
        click_iou=mask_iou(mask_from(Marks(innermost_point(target))), target),
        box_iou=mask_iou(mask_from(Marks(box=bounds)), target),
        text_iou=text_iou,
        absent_found=sum(pointed_at(words) is not None for words in _ABSENT_WORDS),
    )


def summary(measures: Sequence[Measure]) -> dict[str, str]:
    found = [each.text_iou for each in measures if each.text_iou is not None]
    hits = sum(overlap >= HIT_IOU for overlap in found)
    absent_found = sum(each.absent_found for each in measures)
    return {
        "Click IoU": f"{np.mean([each.click_iou for each in measures]):.2f}",
        "Box IoU": f"{np.mean([each.box_iou for each in measures]):.2f}",
        "Text: hit": str(hits),
        "wrong": str(len(found) - hits),
        "nothing": str(len(measures) - len(found)),
        "Absent, yet found": f"{absent_found} of {len(measures) * len(_ABSENT_WORDS)}",
    }


def run(settings: Settings, out: Path) -> None:
    """Measure the goal views that the folder lacks, print the table and write the results."""
    measures = _measure_all(settings, GoalPrompter(settings.prompting), out)
    table = Table("Task", *summary(measures), box=box.SIMPLE)
    for task in dict.fromkeys(settings.task):
        table.add_row(task, *summary([x for x in measures if x.task == task]).values())
    table.add_row("All", *summary(measures).values())
    Console().print(table)
    file = out / "goal-masks.json"
    write_results(file, {"prompting": settings.prompting, "measures": measures})
    print(f"Wrote {file}")


def _measure_all(settings: Settings, prompter: GoalPrompter, out: Path) -> list[Measure]:
    models = map(model_identity, (settings.prompting.segmenter, settings.prompting.owl))
    identity = identity_of(settings.prompting, *models)
    journal = Journal(out / "measures.jsonl", Measure)
    measures = {(x.task, x.seed): x for name, x in journal.reusable() if name == identity}
    views = [(task, seed) for task in dict.fromkeys(settings.task) for seed in settings.seeds]
    for view in track([view for view in views if view not in measures], "Goal views"):
        measures[view] = measure(prompter, *view)
        journal.add(identity, measures[view])
    return [measures[view] for view in views]
