"""Plays many engines in one batch, and keeps only what the frozen fusion makes of each step.

That takes a small part of the room that pictures do, and the memory needs many episodes.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from envwrappers.codec import encode_action
from policies.rocket2.fusion import FusionVision, Glimpse
from policies.rocket2.network import ACTION_VECTOR_SIZE, action_vector
from policies.rocket2.training.general.player import Lesson, Player
from policies.rocket2.training.general.settings import GeneralSettings
from policies.rocket2.training.general.store import Scene, glimpsed_row_type
from policies.rocket2.training.replay import place_of


@dataclass
class _Episode:
    """``goals`` are codes, of which the first is the one that the learner plays by."""

    lesson: Lesson
    world: str
    goals: Tensor
    rows: list[np.ndarray] = field(default_factory=list)

    def note(self, codes: np.ndarray) -> None:
        info, row = self.lesson.rollout.info, np.zeros(1, glimpsed_row_type(codes.shape))
        mask = (info["instances"]() == 1).view(np.uint8)
        row["codes"], row["visible"], row["places"] = codes, mask.any(), place_of(mask)
        row["previous_action"], row["teacher"] = action_vector(self.lesson.previous_action), -1
        for verb, action in info["teacher"].items():
            row["teacher"][0, verb] = encode_action(action)
        self.rows.append(row)

    def stored(self) -> Scene:
        lesson = self.lesson
        won = -1 if lesson.learner_won is None else int(lesson.learner_won)
        return Scene(np.concatenate(self.rows), 0, lesson.verb, True, won, self.world)


@torch.inference_mode()
def play_together(
    player: Player,
    envs: Sequence[gym.Env[Any, Any]],
    settings: GeneralSettings,
    learner_plays: bool,
    rng: np.random.Generator,
) -> Iterator[Scene]:
    """Play the episodes of an engine for each of the settings' worlds."""
    network, vision = player.learner.network, player.vision

    def episodes_in(env: gym.Env[Any, Any], world: str) -> Iterator[_Episode]:
        for _ in range(settings.episodes):
            if lesson := Lesson.open(env, rng, settings.max_steps):
                if learner_plays:
                    lesson.hand_to_learner(settings.handover_steps, rng)
                goals = _goals_of(lesson, vision, settings.goals_per_episode, rng)
                yield _Episode(lesson, world, goals)

    queues = [*map(episodes_in, envs, settings.worlds)]
    playing = {lane: x for lane, queue in enumerate(queues) if (x := next(queue, None))}
    memory = network.new_ring(len(envs))
    player.learner.reset(rng)
    while playing:
        with torch.autocast("cpu", torch.bfloat16, player.learner.precision == "bfloat16"):
            codes = _glimpse(vision, [*playing.values()])
        # An engine that has finished keeps its row of the memory, which nothing reads.
        own = codes.new_zeros(len(envs), 1, codes.shape[-1])
        verbs, previous = torch.zeros(len(envs)).long(), torch.zeros(len(envs), ACTION_VECTOR_SIZE)
        for (lane, episode), code in zip(playing.items(), codes, strict=True):
            episode.note(code.numpy())
            own[lane], verbs[lane] = code[0], int(episode.lesson.verb)
            previous[lane] = torch.from_numpy(action_vector(episode.lesson.previous_action))
        prediction, _ = network.recall(Glimpse(own), verbs, previous[:, None], memory)
        buttons, camera = (x[:, 0].numpy() for x in network.action_head(prediction.latent))
        for lane, episode in [*playing.items()]:
            episode.lesson.step(player.learner.draw_action(buttons[lane], camera[lane]))
            if episode.lesson.rollout.done:
                yield playing.pop(lane).stored()
                memory.age[lane] = 0
                if following := next(queues[lane], None):
                    playing[lane] = following


def _glimpse(vision: FusionVision, episodes: Sequence[_Episode]) -> Tensor:
    """Return (episode, goal, channel)."""
    views = np.stack([vision.resize_view(each.lesson.rollout.obs["pov"]) for each in episodes])
    goals = torch.stack([each.goals for each in episodes])
    frames = vision.encode_views(torch.from_numpy(views)).repeat_interleave(goals.shape[1], dim=0)
    code = vision.glimpse(frames[:, None], goals.flatten(0, 1)).code
    return code[:, 0].float().unflatten(0, goals.shape[:2])


def _goals_of(lesson: Lesson, vision: FusionVision, count: int, rng: np.random.Generator) -> Tensor:
    """Return the codes of the episode's own goal view, and of others that show its target."""
    obs, info = lesson.rollout.obs, lesson.rollout.info
    own, pictures = info["goal_views"][0], [*info["goal_views"], (obs["pov"], info["instances"]())]
    others = [x for x in pictures if (x[1] == 1).any() and not np.array_equal(x[0], own[0])]
    chosen = [own, *(others[x] for x in rng.permutation(len(others))), *[own] * count][:count]
    views = np.stack([vision.resize_view(picture) for picture, _ in chosen])
    masks = np.stack([vision.resize_mask((each == 1).view(np.uint8)) for _, each in chosen])
    return vision.encode_goals(
        vision.encode_views(torch.from_numpy(views)), torch.from_numpy(masks)
    )
