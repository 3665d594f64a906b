"""Holds the cave classifier's verdicts against the engine's truth."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.stats import bootstrap

from benchmarks.judges.cave import THRESHOLD, CaveClassifier
from benchmarks.judges.cave_examples import near_the_mouth
from benchmarks.judges.cave_judge import winning_step
from benchmarks.judges.cave_play import play

_FRAMES_PER_PASS = 64


@dataclass(frozen=True)
class Watched:
    """An episode: for each step's frame, the engine's and the classifier's "in a cave"."""

    truth: np.ndarray
    guess: np.ndarray


@dataclass(frozen=True)
class Accuracy:
    """Shares of frames that were labelled right. No frame is left out.

    Attributes:
        balanced: the mean of ``cave`` and ``outside``. The paper's classes are of one size.
        interval: 95%, of ``balanced``. It resamples episodes, whose frames err together.
        near_mouth: within seven steps of going in or out, if any episode does.
    """

    cave_frames: int
    outside_frames: int
    overall: float
    balanced: float
    interval: tuple[float, float]
    cave: float
    outside: float
    near_mouth: float | None


@dataclass(frozen=True)
class Agreement:
    """How often the rule, on the classifier's labels, gives the engine's verdict.

    Attributes:
        most_steps_apart: between the two winning steps, in the wins agreed on.
    """

    wins: int
    wins_agreed: int
    losses: int
    losses_agreed: int
    most_steps_apart: int | None


def watch(env: gym.Env[Any, Any], classifier: CaveClassifier, player: str, seed: int) -> Watched:
    steps, truth, probabilities = play(env, player, seed), [], []
    while batch := list(itertools.islice(steps, _FRAMES_PER_PASS)):
        truth += [in_cave for _, in_cave in batch]
        probabilities.append(classifier.probabilities(np.stack([frame for frame, _ in batch])))
    return Watched(np.array(truth), np.concatenate(probabilities) > THRESHOLD)


def accuracy(episodes: Sequence[Watched]) -> Accuracy | None:
    """Return ``None`` without two episodes and both classes."""
    if len(episodes) < 2:
        return None
    counts = np.array([_tally(each) for each in episodes]).T
    cave_right, cave_frames, outside_right, outside_frames = counts.sum(axis=1).tolist()
    if not cave_frames or not outside_frames:
        return None
    low, high = bootstrap(
        tuple(counts), _balanced_accuracy, paired=True, method="percentile", random_state=0
    ).confidence_interval
    at_mouth = np.concatenate([(e.truth == e.guess)[near_the_mouth(e.truth)] for e in episodes])
    return Accuracy(
        cave_frames=cave_frames,
        outside_frames=outside_frames,
        overall=(cave_right + outside_right) / (cave_frames + outside_frames),
        balanced=float(_balanced_accuracy(*counts)),
        interval=(float(low), float(high)),
        cave=cave_right / cave_frames,
        outside=outside_right / outside_frames,
        near_mouth=float(at_mouth.mean()) if len(at_mouth) else None,
    )


def _tally(episode: Watched) -> list[int]:
    """Count the cave frames labelled right, all cave frames, and then the same outside."""
    truth, guess = episode.truth, episode.guess
    return [int(each.sum()) for each in (truth & guess, truth, ~truth & ~guess, ~truth)]


def _balanced_accuracy(*counts: np.ndarray, axis: int = -1) -> np.ndarray:
    cave_right, cave, outside_right, outside = (each.sum(axis) for each in counts)
    # A resample without one of the classes scores nothing on it, which can only widen an interval.
    return (cave_right / cave.clip(1) + outside_right / outside.clip(1)) / 2


def agreement(episodes: Sequence[Watched]) -> Agreement:
    steps = [(winning_step(each.truth), winning_step(each.guess)) for each in episodes]
    apart = [abs(true - guessed) for true, guessed in steps if true and guessed]
    wins = sum(true is not None for true, _ in steps)
    return Agreement(
        wins=wins,
        wins_agreed=len(apart),
        losses=len(steps) - wins,
        losses_agreed=steps.count((None, None)),
        most_steps_apart=max(apart, default=None),
    )
