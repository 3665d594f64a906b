"""Plays one round of a stage's scenes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import gymnasium as gym
import numpy as np
import torch

from policies.rocket2.training.general.lockstep import play_together
from policies.rocket2.training.general.player import Player
from policies.rocket2.training.general.settings import GeneralSettings
from policies.rocket2.training.general.store import Scene, fusion_identity, write_round

#: Makes an environment, given a kind of world and a seed. It takes ``options={"viewpoint": ...}``
#: and has ``ask_for(verb)``. Its ``info`` has ``instances`` and ``teacher`` at every step, and
#: ``goal_views`` at a reset, as ``envwrappers.doom.practice`` describes them.
WorldFactory = Callable[[str, int], gym.Env[Any, Any]]


def turns_of(worlds: Sequence[str], number: int) -> Iterator[tuple[str, int]]:
    """Count each kind's engines up to a round's, which gives its maps or tasks their turns."""
    for index, kind in enumerate(worlds):
        yield kind, number * worlds.count(kind) + worlds[:index].count(kind)


def collect_round(
    make_world: WorldFactory,
    settings: GeneralSettings,
    number: int,
    learner_folder: Path,
    folder: Path,
) -> None:
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    player = Player(learner_folder, settings.precision, settings.max_steps)
    rng = np.random.default_rng([settings.seed, number])
    learner_plays = number >= settings.teacher_rounds
    envs = (make_world(x, 1000 * settings.seed + n) for x, n in turns_of(settings.worlds, number))
    if not settings.keep_pictures:
        with contextlib.ExitStack() as engines:
            together = [*map(engines.enter_context, envs)]
            episodes = play_together(player, together, settings, learner_plays, rng)
            write_round(folder, episodes, fusion_identity(player.learner.network))
        return
    scenes: list[Scene] = []
    kinds = [(False, False)] * settings.stills + [(True, learner_plays)] * settings.episodes
    for kind, env in zip(settings.worlds, envs, strict=True):
        with env:
            played = player.play_all(env, kind, settings.looks, kinds, rng, settings.handover_steps)
            for scene in played:
                scenes += player.stored_with_copies(scene, settings.copies, rng)
    write_round(folder, scenes)
