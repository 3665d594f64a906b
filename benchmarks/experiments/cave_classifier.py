"""Trains the cave classifier, and measures it against the engine's truth in Doom."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym
import rich
from rich.table import Table

from benchmarks.core.results import write_results
from benchmarks.core.settings import (
    DeviceSettings,
    SeedSettings,
    require_at_least,
)
from benchmarks.judges import CaveClassifier, CaveSettings, LabelledFrames, train_cave_classifier
from benchmarks.judges.cave_accuracy import Watched, accuracy, agreement, watch
from benchmarks.judges.cave_play import RANDOM, TEACHER, WANDERER
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.actions import STEPS_PER_SECOND
from envwrappers.runtime.progress import track
from envwrappers.tasks import CAVE_STAY_STEPS

_PLAYERS_IN_TURN = (TEACHER, RANDOM, TEACHER, WANDERER, TEACHER, TEACHER, WANDERER, TEACHER)
_SETS = {
    "all": (TEACHER, RANDOM, WANDERER),
    "teacher and random": (TEACHER, RANDOM),
    "wanderer": (WANDERER,),
}
_ROWS = {
    "Balanced accuracy": "{frames[balanced]:.2%}",
    "Its 95% interval": "{frames[interval][0]:.2%} to {frames[interval][1]:.2%}",
    "Accuracy on all frames": "{frames[overall]:.2%}",
    "On cave frames": "{frames[cave]:.2%} of {frames[cave_frames]:,}",
    "On outside frames": "{frames[outside]:.2%} of {frames[outside_frames]:,}",
    "Near the mouth": "{frames[near_mouth]:.2%}",
    "Wins agreed on": "{rule[wins_agreed]} of {rule[wins]}",
    "Losses agreed on": "{rule[losses_agreed]} of {rule[losses]}",
    "Most steps apart": "{rule[most_steps_apart]:d}",
}


@dataclass(frozen=True, kw_only=True)
class Settings(SeedSettings, DeviceSettings):
    """Train the cave classifier on Doom's training seeds, and measure it on evaluation seeds.

    Attributes:
        demos: Train on this folder of recordings instead, by the paper's heuristic. Doom says
            nothing about another game's caves, so there is then only the validation accuracy.
        frames: Or train on the pictures in this folder's cave/ and outside/.
        episodes: Episodes to measure on. Of every eight, five are the teacher's, one is random
            and two are a wanderer's, who turns random just inside the cave.
        resolution: Doom's width and height. Frames are scaled to 640x360 before the crop.
    """

    demos: Path | None = None
    frames: Path | None = None
    episodes: int = 56
    resolution: tuple[int, int] = (256, 144)
    training: CaveSettings = CaveSettings()

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least(self, seed=FIRST_EVALUATION_SEED)
        if self.demos and self.frames:
            raise ValueError("Give --demos or --frames, not both.")


def run(settings: Settings, out: Path) -> None:
    """Train, or go on training, and then measure in Doom unless the frames were the user's."""
    make_env = functools.partial(make_find_cave, settings.resolution)
    users_source = LabelledFrames(settings.frames) if settings.frames else settings.demos
    train_cave_classifier(users_source or make_env, out, settings.training, settings.device)
    print(f"CaveClassifier.load({str(out)!r}) opens the classifier.")
    if users_source:
        return
    classifier = CaveClassifier.load(out, settings.device)
    with make_env() as env:
        sets = measure(env, classifier, settings.seeds)
    rich.print(_table(sets))
    write_results(file := out / "accuracy.json", {"settings": settings.record(), "sets": sets})
    print(f"Wrote {file}")


def make_find_cave(resolution: tuple[int, int]) -> gym.Env[Any, Any]:
    """Play goes on a second past the engine's win, or a verdict one frame late would be a loss."""
    env: Any = gym.make("CrossView-Doom-v0", task="find_cave", resolution=resolution)
    env.unwrapped.level.cave_stay_steps = CAVE_STAY_STEPS + STEPS_PER_SECOND
    return env


def measure(
    env: gym.Env[Any, Any], classifier: CaveClassifier, seeds: Sequence[int]
) -> dict[str, Any]:
    """Return the accuracy and the rule's agreement in each set of episodes, as plain data."""
    watched: list[tuple[str, Watched]] = []
    for index, seed in enumerate(track(seeds, "Measuring")):
        player = _PLAYERS_IN_TURN[index % len(_PLAYERS_IN_TURN)]
        watched.append((player, watch(env, classifier, player, seed)))
    results = {}
    for name, players in _SETS.items():
        episodes = [episode for player, episode in watched if player in players]
        frames = accuracy(episodes)
        results[name] = {"frames": frames and asdict(frames), "rule": asdict(agreement(episodes))}
    return results


def _table(results: dict[str, Any]) -> Table:
    table = Table("", *results, title="The cave classifier on unseen seeds (the paper: 97.89%)")
    for title, template in _ROWS.items():
        table.add_row(title, *(_cell(template, figures) for figures in results.values()))
    return table


def _cell(template: str, figures: dict[str, Any]) -> str:
    try:
        return template.format(**figures)
    except TypeError:  # The figure is None, for want of episodes.
        return "-"
