"""Finds the seeds on which the policies disagree, and films them side by side."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.core.clips import joined_clips
from benchmarks.core.episode import Episode
from benchmarks.core.evaluator import Trial, evaluate
from benchmarks.core.sections import Figure, Section
from envwrappers.runtime.identity import identity_of
from envwrappers.workers import Workers


def disagreements(episodes: Sequence[Episode], policies: Sequence[str]) -> list[list[Episode]]:
    """Return each such scene's episodes. Tasks take turns, each with its widest gaps first."""
    scenes = defaultdict(list)
    for episode in episodes:
        if episode.condition in policies and not episode.is_lost:
            scenes[episode.task, episode.seed].append(episode)
    by_task = defaultdict(list)
    for scene in sorted(filter(lambda x: any(_gap(x)), scenes.values()), key=_gap, reverse=True):
        by_task[scene[0].task].append(scene)
    return [scene for turn in itertools.zip_longest(*by_task.values()) for scene in turn if scene]


def _gap(scene: Sequence[Episode]) -> tuple[bool, float]:
    returns = [episode.reward for episode in scene]
    return len({episode.success for episode in scene}) > 1, max(returns) - min(returns)


def film_section(
    scenes: Sequence[Sequence[Episode]],
    most: int,
    trials: Sequence[Trial],
    workers: Workers,
    journal: Path | None,
) -> Section:
    """Play the first scenes again before a camera. These episodes count in no score."""
    cells = {(x.condition, x.task, seed): x for x in trials for seed in x.seeds}
    retakes = [
        replace(trial, seeds=[each.seed], clip=True, identity=identity_of(trial.identity, "film"))
        for scene in scenes[:most]
        for each in scene
        for trial in [cells[each.condition, each.task, each.seed]]
    ]
    filmed = evaluate(retakes, workers, journal) if retakes else []
    films = {(x.condition, x.task, x.seed): x for x in filmed if x.clip}
    figures = []
    for number, scene in enumerate(scenes[:most], 1):
        takes = [(x, film) for x in scene if (film := films.get((x.condition, x.task, x.seed)))]
        if takes:
            clip = joined_clips([(x.condition, x.outcome, x.clip or b"") for _, x in takes])
            caption = "; ".join(_caption(*take) for take in takes)
            caption = f"{scene[0].task}, seed {scene[0].seed}. {caption}."
            figures.append(Figure(f"disagreement-{number}", clip, caption, "webp"))
    text = f"The policies' success or return differs in {len(scenes)} scenes."
    if figures:
        text += f" {len(figures)} were played again and filmed: the goal, then each policy's view."
    data = {"scenes": [{"task": scene[0].task, "seed": scene[0].seed} for scene in scenes]}
    return Section("disagreements", "Where they disagree", text, figures=figures, data=data)


def _caption(counted: Episode, filmed: Episode) -> str:
    text = f"{filmed.condition}: {filmed.outcome} after {filmed.steps} steps"
    is_same = (counted.success, counted.reward) == (filmed.success, filmed.reward)
    return text if is_same else f"{text}, unlike the episode that counts ({counted.outcome})"
