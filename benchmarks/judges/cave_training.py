"""Trains the cave classifier. The run's folder keeps the frames and each epoch, so it resumes."""

from __future__ import annotations

import functools
import hashlib
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.core.flags import require_at_least
from benchmarks.judges.cave import THRESHOLD, CaveNetwork
from benchmarks.judges.cave_examples import (
    Examples,
    cached,
    examples_of_demo,
    examples_of_play,
    joined,
    without_spurious,
)
from benchmarks.judges.cave_frames import LabelledFrames
from benchmarks.judges.cave_play import RANDOM, TEACHER, WANDERER
from benchmarks.judges.spaces import require_pov
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.demos import Demo, find_demos
from envwrappers.runtime.progress import track
from policies.training.distributed import single_process_device
from policies.training.learner import NetworkLearner, TrainingPrecision, seeded
from policies.training.runs import open_run

_VALIDATE_ONE_IN = 10
_DOOM_EPISODES = 45
# Random play seldom nears the cave, so its long episodes teach the least.
_PLAYERS_IN_TURN = (TEACHER, WANDERER, WANDERER) * 7 + (RANDOM,)

Source = str | Path | LabelledFrames | Callable[[], gym.Env[Any, Any]]


@dataclass(frozen=True)
class CaveSettings:
    """How the cave classifier is trained.

    Attributes:
        episodes: How many to play, by default 45. Of a folder, use only the first so many
            recordings, or pictures of each class.
        epochs: Passes over the frames; the paper makes ten.
        batch_size: Frames in an update.
        learning_rate: Adam's first step size, which falls to zero along a cosine.
        seed: Of the weights and of the choice and order of frames.
        precision: bfloat16 is mixed precision, for a GPU. The weights stay in float32.
    """

    episodes: int | None = None
    epochs: int = 10
    batch_size: int = 32
    learning_rate: float = 5e-4
    seed: int = 0
    precision: TrainingPrecision = "float32"

    def __post_init__(self) -> None:
        require_at_least(self, episodes=2, epochs=1, batch_size=1, seed=0)
        if not 0 < self.learning_rate < math.inf:
            raise ValueError(f"learning_rate must be above 0 and finite, not {self.learning_rate}.")


def train_cave_classifier(
    source: Source,
    out: str | Path,
    settings: CaveSettings = CaveSettings(),
    device: str = "cpu",
) -> Path:
    """Train, or resume the run in ``out``, and return the checkpoint's folder.

    Args:
        source: a folder of recordings that end in caves, which are labelled by the paper's
            heuristic; sorted pictures; or what makes an environment with a teacher and
            ``info["in_cave"]``.
    """
    torch_device = single_process_device(device, "The cave classifier")
    identity, gather = _open_source(source, settings)
    learner = _Learner(settings, torch_device)
    with open_run(
        out, {**asdict(settings), "source": identity}, learner, asdict(CaveSettings())
    ) as run:
        if len(run.log) < settings.epochs:
            training, validation = _split(gather(run.folder / "frames"))
            for epoch in range(len(run.log), settings.epochs):
                loss = learner.learn(training, epoch)
                guesses = learner.network.probabilities(validation.crops) > THRESHOLD
                accuracy = np.mean(guesses == validation.in_cave).item()
                print(run.finish_round({"loss": loss, "validation_accuracy": accuracy}), flush=True)
        return run.policy_folder


def _open_source(
    source: Source, settings: CaveSettings
) -> tuple[str, Callable[[Path], list[Examples]]]:
    """Return what a resumed run must find unchanged, and what gathers examples, given a cache."""
    if isinstance(source, LabelledFrames):
        pictures = source.read(settings.episodes)
        return _digest(part.tobytes() for each in pictures for part in each), lambda _: pictures
    if callable(source):
        with source() as env:
            require_pov(env)
            height, width, _ = cast(Any, env.observation_space)["pov"].shape
            identity = f"{type(env.unwrapped).__name__} at {width}x{height}"
        return identity, functools.partial(_play_episodes, source, settings)
    demos = find_demos(source)[: settings.episodes]
    identity = _digest(demo.fingerprint.encode() for demo in demos)
    return identity, functools.partial(_read_demos, demos, settings)


def _digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()


def _play_episodes(
    make_env: Callable[[], gym.Env[Any, Any]], settings: CaveSettings, cache: Path
) -> list[Examples]:
    count, episodes = settings.episodes or _DOOM_EPISODES, []
    with make_env() as env:
        for index in track(range(count), "Playing training seeds"):
            seed = (settings.seed * count + index) % FIRST_EVALUATION_SEED
            player = _PLAYERS_IN_TURN[index % len(_PLAYERS_IN_TURN)]
            make = functools.partial(examples_of_play, env, player, seed)
            episodes.append(cached(cache / f"{player}-{seed}.npz", make))
    return episodes


def _read_demos(demos: list[Demo], settings: CaveSettings, cache: Path) -> list[Examples]:
    episodes = []
    for demo in track(demos, "Reading recordings"):
        make = functools.partial(examples_of_demo, demo, settings.seed)
        episodes.append(cached(cache / f"{demo.fingerprint}.npz", make))
    return without_spurious(episodes)


def _split(episodes: list[Examples]) -> tuple[Examples, Examples]:
    """Hold out whole episodes, since frames of one are too alike to test on each other."""
    episodes = [each for each in episodes if len(each.crops)]
    learnt = [each for index, each in enumerate(episodes) if index % _VALIDATE_ONE_IN]
    if len({label for each in learnt for label in each.in_cave.tolist()}) < 2:
        raise ValueError(
            "Training needs frames from both inside and outside caves, besides a tenth of the "
            "episodes or pictures to validate on. "
            "A recording counts if it has 60 steps and did not fail."
        )
    return joined(learnt), joined(episodes[::_VALIDATE_ONE_IN])


class _Learner(NetworkLearner[CaveNetwork]):
    max_gradient_norm = math.inf

    def __init__(self, settings: CaveSettings, device: torch.device) -> None:
        self._settings = settings
        with seeded(settings.seed):
            network = CaveNetwork().to(device)
        super().__init__(
            network, [torch.optim.Adam(network.parameters(), fused=True)], settings.precision
        )

    def learn(self, examples: Examples, epoch: int) -> float:
        """Make one pass, with the two classes weighted equally, and return its mean loss."""
        settings, count = self._settings, len(examples.crops)
        rng = np.random.default_rng([settings.seed, epoch])
        weights = torch.tensor(1 / np.bincount(examples.in_cave), device=self.device).float()
        order, losses = rng.permutation(count), []
        for start in range(0, count, settings.batch_size):
            done = (epoch + start / count) / settings.epochs
            rate = settings.learning_rate * (1 + math.cos(math.pi * done)) / 2
            crops, in_cave = examples.only(order[start : start + settings.batch_size])
            mirrored = rng.random(len(crops)) < 0.5
            crops[mirrored] = crops[mirrored, :, ::-1]
            with self._autocast:
                logits = self.network(torch.as_tensor(crops, device=self.device))
            labels = torch.as_tensor(in_cave, device=self.device).long()
            loss = F.cross_entropy(logits.float(), labels, weights)
            loss.backward()
            self._step(rate)
            losses.append(loss.item())
        return float(np.mean(losses))

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        self.network.save(folder, training)
