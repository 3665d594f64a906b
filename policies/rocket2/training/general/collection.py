"""Plays one round of scenes, with the teacher's action as the label of every frame.

Once the learner can play, it plays the episodes itself (DAgger), so that it is also taught the
way out of its own mistakes. Only lost episodes last long, so whole ones teach it to give up
whatever it has followed for a while. A handover to the teacher removes that bias.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

import cv2
import gymnasium as gym
import numpy as np
import torch
from torch import Tensor

from envwrappers.actions import noop_action
from envwrappers.codec import decode_action, encode_action
from envwrappers.goals import Interaction
from envwrappers.practice import Sight
from envwrappers.rollout import Rollout
from envwrappers.tasks import FIRST_EVALUATION_SEED
from policies.fast.linears import has_native_bfloat16
from policies.rocket2.fusion import FusionVision
from policies.rocket2.loading import load_network
from policies.rocket2.policy import Rocket2Policy
from policies.rocket2.training.general.settings import GeneralSettings
from policies.rocket2.training.general.store import Picture, PlayedScene, Scene, stored, write_round
from policies.training.noise import ActionNoise
from policies.training.trainer import TrainingPrecision

#: Makes an environment, given a kind of world and a seed. Its ``info`` is as ``Taught`` describes.
#: It may heed ``options={"viewpoint": ...}``, and has ``ask_for(verb)`` if it teaches several.
#: To be toured, it has ``tours(seed, grid_size)``, which returns a list of ``Tour[Sight]``.
WorldFactory = Callable[[str, int], gym.Env[Any, Any]]

_VIEWPOINT_SHARES = {"first": 0.25, "side": 0.4, "opposite": 0.1, "hidden": 0.25}
_OTHER_VERB_SHARE = 0.2
# A whole episode keeps every frame. Stills can afford to follow the teacher to the end.
_MAX_STEPS, _MAX_STEPS_OF_STILLS = 100, 600
_FRAMES_OF_A_LOOK = 5
_MIRRORED_TOUR_SHARE = 0.3
_LABEL_SIZE = (320, 192)
_COPIED_FRAMES, _MAX_COPY_ZOOM, _COPY_BRIGHTNESS = 4, 1.35, (0.8, 1.4)
# A teacher takes about a third of an episode's limit, so this keeps five or six of its frames.
_STILLS_PER_STEP_LIMIT = 20
_LONGEST_TELLING_LIMIT_STEPS = 250  # A longer one says little of how long the teacher takes.


class Play(Enum):
    """A way to play a scene. ``TEACHER`` and ``LEARNER`` keep every step."""

    LOOK = auto()
    STILLS = auto()
    TEACHER = auto()
    LEARNER = auto()


class Player:
    """Plays scenes, and turns pictures into what the frozen ViT makes of them."""

    def __init__(self, learner_folder: Path, precision: TrainingPrecision) -> None:
        precision = precision if has_native_bfloat16() else "float32"  # It plays on the CPU.
        self.learner = Rocket2Policy(load_network(learner_folder)[0], precision=precision)
        vision = self.learner.network.vision
        assert isinstance(vision, FusionVision)
        self.vision = vision
        vision.view_backbone.register_forward_hook(self._keep_features)

    def play_all(
        self,
        env: gym.Env[Any, Any],
        world: str,
        counts: Mapping[Play, int],
        rng: np.random.Generator,
        handover_steps: int | None = None,
    ) -> Iterator[PlayedScene]:
        """Play so many scenes in each way, and yield those that have a goal."""
        for way in Counter(counts).elements():
            if scene := self.play(env, world, way, rng, handover_steps):
                yield scene

    def play(
        self,
        env: gym.Env[Any, Any],
        world: str,
        way: Play,
        rng: np.random.Generator,
        handover_steps: int | None = None,
    ) -> PlayedScene | None:
        if way is Play.LOOK:
            return self.look_round(env, world, rng)
        is_episode, learner_plays = way is not Play.STILLS, way is Play.LEARNER
        rollout, scene = self._open(env, world, is_episode, rng)
        if scene is None:
            return None
        verb = scene.verb
        limit = min(env.get_wrapper_attr("step_limit") or np.inf, _LONGEST_TELLING_LIMIT_STEPS)
        stride = 1 if is_episode else limit // _STILLS_PER_STEP_LIMIT
        previous, noise = noop_action(), ActionNoise(rng)
        self.learner.reset(rollout.seed)
        handover = _MAX_STEPS if handover_steps is None else int(rng.integers(handover_steps)) + 1
        while not rollout.done:
            obs, info = rollout.obs, rollout.info
            learner_plays = learner_plays and rollout.steps < handover
            if learner_plays:
                action = self.learner.act(obs | {"interaction": np.int64(verb)})
            else:
                action = noise.perturb(decode_action(*encode_action(info["teacher"][verb])))
            if rollout.steps == 0 or rng.random() * stride < 1:
                features = self._features if learner_plays else None
                frame = self.picture(obs["pov"], info["instances"](), features)
                scene.frames.append(
                    replace(frame, previous_action=previous, teacher=info["teacher"])
                )
            rollout.step(previous := action)
        scene.learner_won = rollout.success if learner_plays and handover_steps is None else None
        return scene

    def look_round(
        self, env: gym.Env[Any, Any], world: str, rng: np.random.Generator
    ) -> PlayedScene | None:
        """Turn once round on the spot. A walk to the target hardly shows what is not the target."""
        rollout, scene = self._open(env, world, False, rng)
        while scene and not rollout.done:
            frame = self.picture(rollout.obs["pov"], rollout.info["instances"]())
            scene.frames.append(replace(frame, teacher=rollout.info["teacher"]))
            if len(scene.frames) == _FRAMES_OF_A_LOOK:
                break
            yaw = 360 / _FRAMES_OF_A_LOOK * rng.uniform(0.8, 1.2)
            rollout.step(noop_action() | {"camera": np.array([0, yaw], np.float32)})
        return scene

    def tour(
        self, env: gym.Env[Any, Any], world: str, count: int, rng: np.random.Generator
    ) -> Iterator[PlayedScene]:
        """Yield about so many scenes, of which some are mirrored and so have no actions."""
        while count > 0:
            seed = int(rng.integers(FIRST_EVALUATION_SEED))
            tours = env.get_wrapper_attr("tours")(seed, self.vision.grid_size)
            count -= max(len(tours), 1)
            for verb, views, frames in tours:
                if (views[0].instances == 1).any():
                    sights = [*views, *frames]
                    is_mirrored = rng.random() < _MIRRORED_TOUR_SHARE
                    pictures = self._pictures([*map(_mirrored, sights)] if is_mirrored else sights)
                    yield PlayedScene(
                        world, verb, False, pictures[: len(views)], pictures[len(views) :]
                    )

    @torch.inference_mode()
    def _pictures(self, sights: Sequence[Sight]) -> list[Picture]:
        views = np.stack([self.vision.resize_view(each.picture) for each in sights])
        features = self.vision.frozen_features(torch.from_numpy(views))
        return [
            replace(self.picture(view, x.instances, seen), teacher=x.teacher, points=x.points)
            for x, view, seen in zip(sights, views, features, strict=True)
        ]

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
        instances = cv2.resize(instances, _LABEL_SIZE, interpolation=cv2.INTER_NEAREST)
        return Picture(pixels, view, features, instances)

    def _open(
        self, env: gym.Env[Any, Any], world: str, is_episode: bool, rng: np.random.Generator
    ) -> tuple[Rollout, PlayedScene | None]:
        """Return a new episode, and its scene without frames if it has a goal to show."""
        rollout, verb = open_scene(env, rng, _MAX_STEPS if is_episode else _MAX_STEPS_OF_STILLS)
        if verb is None:
            return rollout, None
        views = [self.picture(*each) for each in rollout.info["goal_views"]]
        shows_target = (views[0].instances == 1).any()
        return rollout, PlayedScene(world, verb, is_episode, views) if shows_target else None

    def _keep_features(self, _: object, __: object, features: Tensor) -> None:
        self._features = features[0]


def open_scene(
    env: gym.Env[Any, Any], rng: np.random.Generator, max_steps: int | None = None
) -> tuple[Rollout, Interaction | None]:
    """Return a world's new episode from any viewpoint, and what is asked if it has a goal."""
    viewpoint = str(rng.choice(list(_VIEWPOINT_SHARES), p=list(_VIEWPOINT_SHARES.values())))
    seed = int(rng.integers(FIRST_EVALUATION_SEED))
    rollout = Rollout(env, seed, {"viewpoint": viewpoint}, max_steps=max_steps)
    if not rollout.info["goal_views"]:
        return rollout, None
    verb, taught = Interaction(rollout.obs["interaction"]), rollout.info["teacher"].keys()
    if rng.random() < _OTHER_VERB_SHARE and (others := sorted(taught - {verb})):
        env.get_wrapper_attr("ask_for")(verb := others[rng.integers(len(others))])
    return rollout, verb


def _mirrored(sight: Sight) -> Sight:
    """The teacher always searches to the right, so its actions have no mirror image."""
    picture, instances, points = (cv2.flip(image, 1) for image in sight[:3])
    return Sight(picture, instances, points, teacher={})


def _zoomed(image: np.ndarray, zoom: float, centre: np.ndarray, mirrored: bool) -> np.ndarray:
    """Return a crop, which keeps the point at ``centre``, in fractions, where it is."""
    size = np.array(image.shape[1::-1])
    corner = centre * (1 - 1 / zoom)
    (left, top), (right, bottom) = (
        np.round(x * size).astype(int) for x in (corner, corner + 1 / zoom)
    )
    return np.ascontiguousarray(image[top:bottom, left:right][:, :: -1 if mirrored else 1])


def require_worlds(make_world: WorldFactory, kinds: Sequence[str]) -> None:
    """Make one of each kind, so that a mistyped one fails before any writing."""
    for kind in dict.fromkeys(kinds):
        make_world(kind, 0).close()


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
    player, scenes = Player(learner_folder, settings.precision), []
    rng = np.random.default_rng([settings.seed, number])
    whole = Play.LEARNER if number >= settings.teacher_rounds else Play.TEACHER
    counts = {Play.LOOK: settings.looks, Play.STILLS: settings.stills, whole: settings.episodes}
    for kind, turn in turns_of(settings.worlds, number):
        with make_world(kind, 1000 * settings.seed + turn) as env:
            for scene in player.play_all(env, kind, counts, rng, settings.handover_steps):
                scenes += player.stored_with_copies(scene, settings.copies, rng)
            scenes += (
                stored(x, player.vision) for x in player.tour(env, kind, settings.tours, rng)
            )
    write_round(folder, scenes)
