"""Plays scenes, with the teacher's action as the label of every frame.

Once the learner can play, it plays the episodes itself (DAgger), so that it is also taught the
way out of its own mistakes. Only lost episodes last long, so whole ones teach it to give up
whatever it has followed for a while. A handover to the teacher removes that bias.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from envwrappers.actions import Action, noop_action
from envwrappers.codec import decode_action, encode_action
from envwrappers.goals import Interaction
from envwrappers.rollout import Rollout
from envwrappers.tasks import FIRST_EVALUATION_SEED
from policies.fast.linears import has_native_bfloat16
from policies.rocket2.fusion import FusionVision
from policies.rocket2.loading import load_network
from policies.rocket2.policy import Rocket2Policy
from policies.rocket2.training.general.settings import GeneralSettings
from policies.rocket2.training.general.store import Picture, PlayedScene, Scene, stored
from policies.training.noise import ActionNoise
from policies.training.trainer import TrainingPrecision

_VIEWPOINT_SHARES = {"first": 0.25, "side": 0.4, "opposite": 0.1, "hidden": 0.25}
_OTHER_VERB_SHARE = 0.2
_FRAMES_OF_A_LOOK = 5
_LABEL_SIZE = (320, 192)
_COPIED_FRAMES, _MAX_COPY_ZOOM, _COPY_BRIGHTNESS = 4, 1.35, (0.8, 1.4)
# A teacher takes about a third of an episode's limit, so this keeps five or six of its frames.
_STILLS_PER_STEP_LIMIT = 20


class Lesson:
    """An episode that the learner may begin, and the teacher finishes."""

    def __init__(self, rollout: Rollout, verb: Interaction, rng: np.random.Generator) -> None:
        self.rollout, self.verb = rollout, verb
        self.previous_action = noop_action()
        self._noise, self._handover = ActionNoise(rng), 0.0

    @classmethod
    def open(
        cls, env: gym.Env[Any, Any], rng: np.random.Generator, max_steps: int
    ) -> Lesson | None:
        """Draw a scene, and return it if it has a goal to show."""
        viewpoint = str(rng.choice(list(_VIEWPOINT_SHARES), p=list(_VIEWPOINT_SHARES.values())))
        seed = int(rng.integers(FIRST_EVALUATION_SEED))
        rollout = Rollout(env, seed, {"viewpoint": viewpoint}, max_steps=max_steps)
        info = rollout.info
        if not (info["goal_views"] and (_labels_of(info["goal_views"][0][1]) == 1).any()):
            return None
        verb = Interaction(rollout.obs["interaction"])
        if rng.random() < _OTHER_VERB_SHARE and (others := sorted(info["teacher"].keys() - {verb})):
            env.get_wrapper_attr("ask_for")(verb := others[rng.integers(len(others))])
        return cls(rollout, verb, rng)

    def hand_to_learner(self, handover_steps: int | None, rng: np.random.Generator) -> None:
        self._handover = math.inf if handover_steps is None else rng.integers(handover_steps) + 1.0

    @property
    def learner_plays(self) -> bool:
        return self.rollout.steps < self._handover

    @property
    def learner_won(self) -> bool | None:
        """A handover would leave the short episodes to be counted, so none then is."""
        return self.rollout.success if self._handover == math.inf else None

    def step(self, learners_action: Action | None) -> None:
        """Play the learner's action if it is the learner's turn, and otherwise the teacher's."""
        action = learners_action
        if action is None or not self.learner_plays:
            taught = self.rollout.info["teacher"][self.verb]
            action = self._noise.perturb(decode_action(*encode_action(taught)))
        self.rollout.step(action)
        self.previous_action = action


class Player:
    """Plays scenes, and turns pictures into what the frozen ViT makes of them."""

    def __init__(
        self,
        learner_folder: Path,
        precision: TrainingPrecision,
        max_steps: int = GeneralSettings.max_steps,
    ) -> None:
        precision = precision if has_native_bfloat16() else "float32"  # It plays on the CPU.
        self.learner = Rocket2Policy(load_network(learner_folder)[0], precision=precision)
        vision = self.learner.network.vision
        assert isinstance(vision, FusionVision)
        self.vision, self._max_steps = vision, max_steps
        vision.view_backbone.register_forward_hook(self._keep_features)

    def play_all(
        self,
        env: gym.Env[Any, Any],
        world: str,
        looks: int,
        kinds: Sequence[tuple[bool, bool]],
        rng: np.random.Generator,
        handover_steps: int | None = None,
    ) -> Iterator[PlayedScene]:
        """Look round, then ``play`` each (is_episode, learner_plays), where there is a goal."""
        looked = (self.look_round(env, world, rng) for _ in range(looks))
        played = (self.play(env, world, *kind, rng, handover_steps) for kind in kinds)
        return filter(None, itertools.chain(looked, played))

    def play(
        self,
        env: gym.Env[Any, Any],
        world: str,
        is_episode: bool,
        learner_plays: bool,
        rng: np.random.Generator,
        handover_steps: int | None = None,
    ) -> PlayedScene | None:
        if (lesson := Lesson.open(env, rng, self._max_steps)) is None:
            return None
        scene, rollout = self._scene_of(lesson, world, is_episode), lesson.rollout
        stride = 1 if is_episode else env.get_wrapper_attr("step_limit") // _STILLS_PER_STEP_LIMIT
        self.learner.reset(rollout.seed)
        if learner_plays:
            lesson.hand_to_learner(handover_steps, rng)
        while not rollout.done:
            obs, info = rollout.obs | {"interaction": np.int64(lesson.verb)}, rollout.info
            action = self.learner.act(obs) if lesson.learner_plays else None
            if rollout.steps == 0 or rng.random() * stride < 1:
                features = self._features if lesson.learner_plays else None
                frame = self.picture(obs["pov"], info["instances"](), features)
                scene.frames.append(
                    replace(frame, previous_action=lesson.previous_action, teacher=info["teacher"])
                )
            lesson.step(action)
        scene.learner_won = lesson.learner_won
        return scene

    def look_round(
        self, env: gym.Env[Any, Any], world: str, rng: np.random.Generator
    ) -> PlayedScene | None:
        """Turn once round on the spot. A walk to the target hardly shows what is not the target."""
        if (lesson := Lesson.open(env, rng, self._max_steps)) is None:
            return None
        scene, rollout = self._scene_of(lesson, world, False), lesson.rollout
        while not rollout.done:
            frame = self.picture(rollout.obs["pov"], rollout.info["instances"]())
            scene.frames.append(replace(frame, teacher=rollout.info["teacher"]))
            if len(scene.frames) == _FRAMES_OF_A_LOOK:
                break
            yaw = 360 / _FRAMES_OF_A_LOOK * rng.uniform(0.8, 1.2)
            rollout.step(noop_action() | {"camera": np.array([0, yaw], np.float32)})
        return scene

    def stored_with_copies(
        self, scene: PlayedScene, copies: int, rng: np.random.Generator
    ) -> list[Scene]:
        altered = (self.copy_of(scene, x % 2 == 0, rng) for x in range(copies))
        return [stored(each, self.vision) for each in (scene, *altered) if each]

    def copy_of(
        self, scene: PlayedScene, mirrored: bool, rng: np.random.Generator
    ) -> PlayedScene | None:
        """Return a few of a scene's pictures through other lenses, where no action is known."""
        kept = np.unique([0, *rng.integers(len(scene.frames), size=_COPIED_FRAMES)])
        gain = rng.uniform(*_COPY_BRIGHTNESS)

        def copied(picture: Picture) -> Picture:
            zoom, centre = rng.uniform(1, _MAX_COPY_ZOOM), rng.uniform((0, 0.3), (1, 0.7))
            pixels, instances = (
                _zoomed(image, zoom, centre, mirrored)
                for image in (picture.pixels, picture.instances)
            )
            return self.picture(cv2.convertScaleAbs(pixels, alpha=gain), instances)

        views, frames = [*map(copied, scene.views)], [copied(scene.frames[each]) for each in kept]
        shows_target = (views[0].instances == 1).any()
        return PlayedScene(scene.world, scene.verb, False, views, frames) if shows_target else None

    @torch.inference_mode()
    def picture(
        self, pixels: np.ndarray, instances: np.ndarray, features: Tensor | None = None
    ) -> Picture:
        view = self.vision.resize_view(pixels)
        if features is None:
            features = self.vision.frozen_features(torch.from_numpy(view)[None])[0]
        return Picture(pixels, view, features, _labels_of(instances))

    def _scene_of(self, lesson: Lesson, world: str, is_episode: bool) -> PlayedScene:
        views = [self.picture(*each) for each in lesson.rollout.info["goal_views"]]
        return PlayedScene(world, lesson.verb, is_episode, views)

    def _keep_features(self, _: object, __: object, features: Tensor) -> None:
        self._features = features[0]


def _zoomed(image: np.ndarray, zoom: float, centre: np.ndarray, mirrored: bool) -> np.ndarray:
    """Return a crop, which keeps the point at ``centre``, in fractions, where it is."""
    size = np.array(image.shape[1::-1])
    corner = centre * (1 - 1 / zoom)
    (left, top), (right, bottom) = (
        np.round(x * size).astype(int) for x in (corner, corner + 1 / zoom)
    )
    return np.ascontiguousarray(image[top:bottom, left:right][:, :: -1 if mirrored else 1])


def _labels_of(instances: np.ndarray) -> np.ndarray:
    return cv2.resize(instances, _LABEL_SIZE, interpolation=cv2.INTER_NEAREST)
