"""A fine-tuning's scenes: the level's, played or recorded, and those that it rehearses."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import gymnasium as gym
import numpy as np

from envwrappers.actions import Action, noop_action
from envwrappers.codec import decode_action, encode_action
from envwrappers.demos import Demo, Problem
from envwrappers.demos.problems import OnProblem
from envwrappers.goals import Goal, binary_mask
from envwrappers.runtime.progress import track
from policies.relabelling.origin import origin_of
from policies.rocket2.training.general.collection import Player
from policies.rocket2.training.general.playing import Play, WorldFactory, turns_of
from policies.rocket2.training.general.store import (
    UNLABELLED,
    PlayedScene,
    Scene,
    stored,
    write_round,
)
from policies.rocket2.training.tuning.settings import TuningSettings

#: The world of the scenes that are learned, and not rehearsed.
LEVEL = "level"
#: Makes a task or one of a level's maps, as an environment like a ``WorldFactory``'s.
MakeLevel = Callable[[], gym.Env[Any, Any]]

_OLD_STILLS = 4
# Starting an engine costs as much as a few scenes, so a round starts no more than it must.
_LEAST_TURNS_OF_A_GAME = 3
# By whether a round points. A whole episode takes as long to play as three scenes of stills.
_SCENES_PER_EPISODE = {True: 5, False: 2}
_STILLS_PER_LOOK = 2  # A walk to the target hardly shows what is not the target.
_PIECE_STEPS = 128  # A longer recording is cut up, since a piece's frames are held in memory.
_VIEWS_OF_A_RECORDING, _COPIES_OF_A_RECORDING = 3, 2


def play_scenes(
    levels: Sequence[MakeLevel],
    make_old_world: WorldFactory,
    settings: TuningSettings,
    number: int,
    learner_folder: Path,
    folder: Path,
) -> None:
    """Write a round's scenes."""
    cv2.setNumThreads(1)
    player, points = Player(learner_folder, settings.precision), number < settings.pointing_rounds
    rng, scenes = np.random.default_rng([settings.seed, number, 1]), []

    def play(env: gym.Env[Any, Any], world: str, stills: int, taught: int, played: int) -> None:
        counts = {Play.LOOK: stills // _STILLS_PER_LOOK, Play.STILLS: stills}
        counts |= {Play.TEACHER: taught, Play.LEARNER: played}
        with env:
            for scene in player.play_all(env, world, counts, rng):
                scenes.extend(player.stored_with_copies(scene, int(points), rng))

    rounds = settings.pointing_rounds if points else settings.acting_rounds
    chosen = games_of_round(len(levels), rounds, number)
    for game in chosen:
        count = math.ceil(settings.scenes / len(chosen))
        episodes = math.ceil(count / _SCENES_PER_EPISODE[points])
        played = round(settings.learner_share * episodes)
        play(levels[game](), LEVEL, points * (count - episodes), episodes - played, played)
    old_episodes = int(settings.acting_rounds > 0)  # Only those rounds rehearse them.
    for kind, turn in turns_of(settings.old_worlds, number):
        play(make_old_world(kind, turn), kind, points * _OLD_STILLS, 0, old_episodes)
    write_round(folder, scenes)


def games_of_round(games: int, rounds: int, number: int) -> list[int]:
    """Return those that share a round. They take turns, so that each is played early and often.

    >>> [games_of_round(5, 8, number) for number in range(4)]
    [[0, 1], [2, 3], [4, 0], [1, 2]]
    """
    count = min(math.ceil(_LEAST_TURNS_OF_A_GAME * games / rounds), games)
    return [(number * count + each) % games for each in range(count)]


class _Moment(NamedTuple):
    frame: np.ndarray
    mask: np.ndarray | None
    goal: Goal
    previous_action: Action
    action: Action


def recorded_scenes(
    clips: Sequence[Demo], player: Player, rng: np.random.Generator, on_problem: OnProblem
) -> Iterator[Scene]:
    for clip in track(clips, "Reading the recordings"):
        try:
            # A relabelled clip's own goal is just one of its frames.
            has_goal = origin_of(clip) is None
            pieces = _pieces(clip, on_problem)
            scenes = [x for each in pieces for x in _scenes_of(each, has_goal, player, rng)]
            if not scenes:
                raise ValueError("no frame shows its object")
        except ValueError as error:
            on_problem(Problem(clip.video, None, "bad_clip", f"{error}; it is skipped."))
        else:
            yield from scenes


def _pieces(clip: Demo, on_problem: OnProblem) -> Iterator[list[_Moment]]:
    """Yield runs of steps that share one goal."""

    def moments() -> Iterator[_Moment]:
        previous = noop_action()
        for step, note in clip.annotated_steps(on_problem):
            mask = note.info.get("target_mask")
            mask = None if mask is None else binary_mask(mask)
            yield _Moment(step.frame, mask, note.goal, previous, step.action)
            previous = decode_action(*encode_action(step.action))  # As the policy's own will be.

    for _, run in itertools.groupby(moments(), lambda moment: moment.goal):
        while piece := list(itertools.islice(run, _PIECE_STEPS)):
            yield piece


def _scenes_of(
    piece: Sequence[_Moment], has_goal: bool, player: Player, rng: np.random.Generator
) -> list[Scene]:
    """Return the episode, its masked frames as stills, and altered copies of those."""
    goal, masked = piece[0].goal, np.array([each.mask is not None for each in piece])
    frames = [
        replace(
            player.picture(x.frame, np.zeros((1, 1), np.uint8) if x.mask is None else x.mask),
            previous_action=x.previous_action,
            teacher={goal.interaction: x.action},
        )
        for x in piece
    ]
    if not (showing := [each for each in frames if each.instances.any()]):
        return []
    own = [player.picture(goal.view, goal.mask)] if has_goal else []
    drawn = [showing[each] for each in rng.permutation(len(showing))]
    views = [each for each in (*own, *drawn) if each.instances.any()][:_VIEWS_OF_A_RECORDING]
    episode = stored(PlayedScene(LEVEL, goal.interaction, True, views, frames), player.vision)
    episode.rows["places"][len(views) + np.flatnonzero(~masked)] = UNLABELLED
    stills = PlayedScene(
        LEVEL, goal.interaction, False, views, [*itertools.compress(frames, masked)]
    )
    return [episode, *player.stored_with_copies(stills, _COPIES_OF_A_RECORDING, rng)]
