"""Trains the cave classifier. The run's folder keeps the frames and each epoch, so it resumes."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
import torch
from torch.nn import functional as F

from benchmarks.core.settings import require_at_least
from benchmarks.judges.cave import THRESHOLD, CaveNetwork
from benchmarks.judges.cave_examples import (
    Examples,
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
from envwrappers.runtime.identity import identity_of
from envwrappers.runtime.progress import track
from policies.fast.precision import MixedPrecision
from policies.training.cache import cached
from policies.training.distributed import single_process_device
from policies.training.loop import fit
from policies.training.runs import Log, Run
from policies.training.trainer import Figures, Loss, NetworkTrainer, Round, Schedule, seeded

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
    precision: MixedPrecision = "float32"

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
    place = single_process_device(device, "The cave classifier")
    identity, gather = _open_source(source, settings)
    return fit(_CaveTrainer(gather, settings, place), out, asdict(settings) | identity)


def _open_source(
    source: Source, settings: CaveSettings
) -> tuple[dict[str, str], Callable[[Path], list[Examples]]]:
    """Return what a resumed run must find unchanged, and what gathers examples, given a cache."""
    if isinstance(source, LabelledFrames):
        pictures = source.read(settings.episodes)
        digest = _digest(part.tobytes() for each in pictures for part in each)
        return {"source": digest}, lambda _: pictures
    if callable(source):
        with source() as env:
            require_pov(env)
            height, width, _ = cast(Any, env.observation_space)["pov"].shape
            identity = {"source": f"{type(env.unwrapped).__name__} at {width}x{height}"}
        return identity, functools.partial(_play_episodes, source, settings)
    demos = find_demos(source)[: settings.episodes]
    identity = {
        # Some finished runs know their recordings only by this sample of each.
        "source": _digest(demo.sampled_fingerprint.encode() for demo in demos),
        "source_contents": identity_of([demo.fingerprint for demo in demos]),
    }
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
            episodes.append(_cached(cache / f"{player}-{seed}", make))
    return episodes


def _read_demos(demos: list[Demo], settings: CaveSettings, cache: Path) -> list[Examples]:
    episodes = []
    for demo in track(demos, "Reading recordings"):
        make = functools.partial(examples_of_demo, demo, settings.seed)
        episodes.append(_cached(cache / demo.fingerprint, make))
    return without_spurious(episodes)


def _cached(entry: Path, make: Callable[[], Examples]) -> Examples:
    # Copies, since a memory map holds its file open, and there may be thousands.
    arrays = cached(entry, lambda: [make()._asdict()])
    return Examples(arrays["crops"].copy(), arrays["in_cave"].copy())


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


class _CaveTrainer(NetworkTrainer[CaveNetwork, Examples]):
    """A round is one pass over the frames, with the two classes weighted equally."""

    max_gradient_norm = math.inf

    def __init__(
        self, gather: Callable[[Path], list[Examples]], settings: CaveSettings, device: torch.device
    ) -> None:
        self._gather, self._settings = gather, settings
        with seeded(settings.seed):
            network = CaveNetwork().to(device)
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        super().__init__(network, [optimiser], settings.precision)

    def is_finished(self, log: Log) -> bool:
        return len(log) >= self._settings.epochs

    def prepare(self, run: Run, resources: contextlib.ExitStack) -> None:
        self._training, self._validation = _split(self._gather(run.folder / "frames"))
        counts = np.bincount(self._training.in_cave)
        self._class_weights = torch.tensor(1 / counts, device=self.device).float()
        per_epoch = math.ceil(len(self._training.crops) / self._settings.batch_size)
        self.schedule = Schedule.of_rounds(self._settings.epochs, per_epoch)

    def batches(self, round: Round) -> Iterator[Examples]:
        rng = np.random.default_rng([self._settings.seed, round.number])
        order, size = rng.permutation(len(self._training.crops)), self._settings.batch_size
        for start in range(0, len(order), size):
            batch = self._training.only(order[start : start + size])
            mirrored = rng.random(len(batch.crops)) < 0.5
            batch.crops[mirrored] = batch.crops[mirrored, :, ::-1]
            yield batch

    def losses(self, batch: Examples) -> Generator[Loss, None, None]:
        with self.autocast:
            logits = self.network(torch.as_tensor(batch.crops, device=self.device))
        labels = torch.as_tensor(batch.in_cave, device=self.device).long()
        loss = F.cross_entropy(logits.float(), labels, self._class_weights)
        yield Loss(loss, {"loss": loss})

    def learning_rate(self, update: int) -> float:
        settings = self._settings
        epoch, batch = divmod(update, self.schedule.updates_per_round)
        done = (epoch + batch * settings.batch_size / len(self._training.crops)) / settings.epochs
        return settings.learning_rate * (1 + math.cos(math.pi * done)) / 2

    def evaluate(self, round: Round) -> Figures:
        guesses = self.network.probabilities(self._validation.crops) > THRESHOLD
        return {"validation_accuracy": np.mean(guesses == self._validation.in_cave).item()}

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        self.network.save(folder, training)
