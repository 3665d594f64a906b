"""Plays one round of episodes, with the teacher's action as the label of every step.

After the first rounds the learner itself plays most episodes (DAgger), so that it is also
taught the way out of its own mistakes.
"""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from envwrappers.actions import Action, noop_action
from envwrappers.base import DEFAULT_RESOLUTION, Agent, Observation
from envwrappers.codec import decode_action, encode_action
from envwrappers.rollout import Rollout
from envwrappers.tasks import FIRST_EVALUATION_SEED
from policies import checkpoints
from policies.rocket2.backbone import attach_backbone
from policies.rocket2.loading import load_network
from policies.rocket2.network import Rocket2Network, action_vector
from policies.rocket2.pointer import PointerVision
from policies.rocket2.policy import Rocket2Policy
from policies.rocket2.training.replay import Episode, labelled_image, write_round
from policies.rocket2.training.settings import TrainingSettings
from policies.training.noise import ActionNoise

_VIEWPOINT_SHARES = {"first": 0.2, "side": 0.45, "opposite": 0.15, "hidden": 0.2}
_STORED_VIEWPOINTS = ("side", "opposite")
_GLIMPSE_STEPS = 3
_MAX_STEPS = 140


#: Makes a task's environment at a (width, height), and its teacher. The environment takes
#: ``options={"viewpoint": ...}`` and reports ``instances`` and ``goal_instances`` in ``info``.
TaskFactory = Callable[[str, tuple[int, int]], tuple[gym.Env[Any, Any], Agent]]


@dataclass
class _Round:
    """What a round's tasks share."""

    settings: TrainingSettings
    vision: PointerVision
    learner_plays: bool
    episodes: list[Episode] = field(default_factory=list)


@dataclass(frozen=True)
class _Turn:
    """A request for the learner's action."""

    obs: Observation
    previous_action: Action
    is_first: bool


class _RememberingBackbone(nn.Module):
    """Encodes an image once, whether the learner's play or the round's file asks first."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self._backbone = backbone
        self._outputs: dict[bytes, Tensor] = {}

    def forward(self, views: Tensor) -> Tensor:
        keys = [hashlib.sha256(view.numpy()).digest() for view in views]
        if new := {key: row for row, key in enumerate(keys) if key not in self._outputs}:
            outputs = self._backbone(views[list(new.values())]).half()
            self._outputs.update(zip(new, outputs, strict=True))
        return torch.stack([self._outputs[key] for key in keys])

    def encode(self, images: np.ndarray) -> np.ndarray:
        return self(torch.from_numpy(images)).numpy()


def check_tasks(make_task: TaskFactory, tasks: Iterable[str]) -> None:
    """Fail on a mistyped task, before anything is written."""
    for task in dict.fromkeys(tasks):
        make_task(task, DEFAULT_RESOLUTION)[0].close()


def collect_round(
    make_task: TaskFactory,
    settings: TrainingSettings,
    number: int,
    learner_folder: Path,
    folder: Path,
) -> None:
    """Write a round's episodes to a folder. The learner's is read only if the learner plays."""
    torch.set_num_threads(1)
    if learner_plays := number >= settings.teacher_rounds:
        network = load_network(checkpoints.locate(learner_folder))[0]
    else:  # An untrained network stores images just as a trained one does.
        network = Rocket2Network(settings.network)
        attach_backbone(network)
    learner = Rocket2Policy(network)
    learner.reset(seed=number)
    vision = learner.network.vision
    assert isinstance(vision, PointerVision)
    encode = None
    if vision.backbone is not None:
        vision.backbone = remembering = _RememberingBackbone(vision.backbone)
        encode = remembering.encode
    shared = _Round(settings, vision, learner_plays)
    resolution = (2 * vision.image_size[0], 2 * vision.image_size[1])
    episodes_per_task = settings.episodes_per_round // len(settings.tasks)
    with contextlib.ExitStack() as stack:
        players = []
        for index, task in enumerate(settings.tasks):
            env, teacher = make_task(task, resolution)
            stack.enter_context(env)
            rng = np.random.default_rng([settings.seed, number, index])
            players.append(_play_task(env, teacher, episodes_per_task, shared, rng))
        _serve_turns(players, learner)
    write_round(folder, shared.episodes, encode)


def _serve_turns(players: list[Generator[_Turn, Action, None]], learner: Rocket2Policy) -> None:
    """Run all the tasks side by side, since the network is far quicker on a batch."""
    turns = {player: turn for player in players if (turn := next(player, None))}
    playing = set(turns)
    while playing:
        learner.reset_rows([turn.is_first for turn in turns.values()])
        actions = learner.act_rows(
            [turn.obs for turn in turns.values()], [turn.previous_action for turn in turns.values()]
        )
        for player, action in zip(list(turns), actions, strict=True):
            try:
                turns[player] = player.send(action)
            except StopIteration:
                playing.discard(player)


def _play_task(
    env: gym.Env[Any, Any],
    teacher: Agent,
    episodes: int,
    shared: _Round,
    rng: np.random.Generator,
) -> Generator[_Turn, Action, None]:
    settings = shared.settings
    for number, seed in enumerate(rng.choice(FIRST_EVALUATION_SEED, episodes, replace=False)):
        glimpse = int((number + 1) * settings.glimpse_share) > int(number * settings.glimpse_share)
        learner_plays = (
            shared.learner_plays and not glimpse and rng.random() < settings.learner_share
        )
        viewpoint = rng.choice(list(_VIEWPOINT_SHARES), p=list(_VIEWPOINT_SHARES.values()))
        viewpoint = "side" if glimpse else str(viewpoint)

        views, max_steps = [], _GLIMPSE_STEPS if glimpse else _MAX_STEPS
        for each in (*(other for other in _STORED_VIEWPOINTS if other != viewpoint), viewpoint):
            rollout = Rollout(env, int(seed), {"viewpoint": each}, max_steps=max_steps)
            if each != "first":
                view, instances = rollout.obs["goal_view"], rollout.info["goal_instances"]
                views.append(labelled_image(shared.vision, view, instances))
        episode = Episode(int(rollout.obs["interaction"]), views, [])

        action = noop_action()
        noise = ActionNoise(rng)
        while not rollout.done:
            label = encode_action(teacher.act(rollout.obs))
            if learner_plays or rollout.steps % settings.teacher_stride == 0:
                row = labelled_image(shared.vision, rollout.obs["pov"], rollout.info["instances"])
                row["previous_action"], row["teacher_action"] = action_vector(action), label
                episode.steps.append(row)
            if learner_plays:
                action = yield _Turn(rollout.obs, action, is_first=rollout.steps == 0)
            else:
                action = noise.perturb(decode_action(*label))
            rollout.step(action)
        episode.learner_won = rollout.success if learner_plays else None
        shared.episodes.append(episode)
