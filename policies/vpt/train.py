"""Pre-trains a small VPT on mixed scripted play. The run's ``episodes/`` are a cache.

The network clones the action played, as VPT did. On so little play that alone lets it drop
whatever the present player ignores, so extra heads on the latent also predict what each teacher
would have done. They are not saved with the policy.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from torch import Tensor, nn

from envwrappers.base import Agent
from envwrappers.codec import encode_action
from envwrappers.rollout import Rollout
from envwrappers.tasks import FIRST_EVALUATION_SEED
from policies.blocks.action_heads import FactoredHead, JointHead, cloning_loss
from policies.blocks.muon import muon_with_adam, scheduled_rate
from policies.fast.precision import MixedPrecision
from policies.frames import resize_frames
from policies.training import checks
from policies.training.cache import Collector, read_entry, write_entry
from policies.training.distributed import single_process_device
from policies.training.loop import fit
from policies.training.noise import ActionNoise
from policies.training.runs import Run
from policies.training.trainer import Loss, NetworkTrainer, Round, Schedule, seeded
from policies.vpt.loading import save_network
from policies.vpt.network import VPTNetwork
from policies.vpt.settings import VPTSettings

NANO = VPTSettings(
    channels=(8, 16, 32),
    width=128,
    heads=4,
    layers=2,
    window=4,
    image_size=(96, 48),
    antialias=True,
)
CLIP_STEPS = 6

#: Makes a task's environment, and a teacher for each of several tasks that all watch it.
PlayFactory = Callable[[str, Sequence[str]], tuple[gym.Env[Any, Any], Sequence[Agent]]]

# Longer episodes are cut, so that one lost teacher does not fill a round.
_MAX_EPISODE_STEPS = 500


@dataclass(frozen=True)
class PretrainingSettings:
    """Each round learns from the latest play while more is collected.

    The defaults made the shipped ``vpt-nano``.
    """

    tasks: tuple[str, ...] = (
        "combat_zombie",
        "combat_beast",
        "hunt_animal",
        "harvest_log",
        "harvest_seed",
        "find_cave",
    )
    """The tasks that are played, in equal shares. The network is never told which."""
    rounds: int = 12
    """How many rounds to run."""
    frames_per_round: int = 24_000
    """New frames in each round, at 14 kB each."""
    updates_per_round: int = 400
    """Gradient steps in each round."""
    replay_rounds: int = 12
    """Rounds of play to keep on disk and learn from."""
    clips_per_update: int = 32
    """Clips of six frames in one gradient step."""
    learning_rate: float = 4e-3
    """The peak rate. It warms up, holds, and falls to zero."""
    decay_rounds: int = 6
    """The last rounds, over which the rate falls."""
    weight_decay: float = 0.05
    """Decay of the hidden matrices."""
    alternatives_weight: float = 1.0
    """Weight of predicting what each teacher would have done, against 1 for the action played."""
    seed: int = 0
    """Fixes the first weights, the scenes and the batches."""
    precision: MixedPrecision = "float32"
    """bfloat16 is mixed precision, for a GPU. The weights stay in float32."""

    def __post_init__(self) -> None:
        checks.require_counts(self, "rounds", "replay_rounds", "decay_rounds")
        checks.require_counts(self, "frames_per_round", "updates_per_round", "clips_per_update")
        checks.require_counts(self, "seed", least=0)
        checks.require_positive(self, "learning_rate")
        checks.require_not_negative(self, "weight_decay", "alternatives_weight")
        if not self.tasks:
            raise ValueError("Give at least one task.")


def pretrain(
    make_play: PlayFactory, settings: PretrainingSettings, folder: str | Path, device: str = "cpu"
) -> Path:
    """Train ``vpt-nano``, or resume the run in the folder, and return the checkpoint's path."""
    trainer = VPTTrainer(make_play, settings, single_process_device(device, "vpt-nano"))
    for task in settings.tasks:  # A mistyped one should fail before anything is written.
        make_play(task, [task])[0].close()
    return fit(trainer, folder, asdict(settings))


@dataclass(frozen=True)
class Play:
    """Episodes end to end.

    Attributes:
        frames: uint8 (frame, height, width, 3).
        actions: (frame, teacher, 2), each teacher's buttons and camera classes.
        player: (frame,) the teacher who was playing.
        clip_starts: the frames from which a clip stays within one episode.
    """

    frames: np.ndarray
    actions: np.ndarray
    player: np.ndarray
    clip_starts: np.ndarray


class Batch(NamedTuple):
    """Clips of frames, of every teacher's actions and of the player's."""

    frames: Tensor
    actions: Tensor
    played: Tensor


class VPTTrainer(NetworkTrainer[nn.ModuleDict, Batch]):
    cache_name = "episodes"

    def __init__(
        self, make_play: PlayFactory, settings: PretrainingSettings, device: torch.device
    ) -> None:
        self._settings = settings
        self._play = functools.partial(collect_round, make_play, settings)
        self.schedule = Schedule.of_rounds(settings.rounds, settings.updates_per_round)
        with seeded(settings.seed):
            self._vpt = VPTNetwork(NANO)
            self._teacher_heads = nn.ModuleList(FactoredHead(NANO.width) for _ in settings.tasks)
        network = nn.ModuleDict({"vpt": self._vpt, "heads": self._teacher_heads}).to(device)
        super().__init__(
            network, muon_with_adam(network, settings.weight_decay), settings.precision
        )

    def prepare(self, run: Run, resources: contextlib.ExitStack) -> None:
        collector = Collector(run, run.folder / self.cache_name, self._play, self.schedule.rounds)
        self._collector = resources.enter_context(collector)

    def batches(self, round: Round) -> Iterator[Batch]:
        self._collector.forget(round.number - self._settings.replay_rounds)
        with self._collector.latest(round.number, self._settings.replay_rounds) as folders:
            replay = [Play(**read_entry(folder)) for folder in folders]
            yield from (self.draw(replay, number) for number in round.updates)

    def draw(self, replay: Sequence[Play], number: int) -> Batch:
        """Return the batch of the run's ``number``-th update."""
        rng = np.random.default_rng([self._settings.seed, number])
        clips = []
        for index in rng.integers(len(replay), size=self._settings.clips_per_update):
            play = replay[index]
            rows = rng.choice(play.clip_starts) + np.arange(CLIP_STEPS)
            clips.append(
                (play.frames[rows], play.actions[rows], play.actions[rows, play.player[rows]])
            )
        arrays = map(np.stack, zip(*clips, strict=True))
        return Batch(*(torch.from_numpy(x).to(self.device) for x in arrays))

    def losses(self, batch: Batch) -> Generator[Loss, None, None]:
        with self.autocast:
            latent, _ = self._vpt(batch.frames)
            cloning = _loss(self._vpt.head, latent, batch.played)
            by_teacher = zip(self._teacher_heads, batch.actions.unbind(2), strict=True)
            alternatives = torch.stack([_loss(head, latent, x) for head, x in by_teacher])
        total = cloning + self._settings.alternatives_weight * alternatives.sum()
        by_task = dict(zip(self._settings.tasks, alternatives, strict=True))
        yield Loss(total, {"cloning": cloning, **by_task})

    def learning_rate(self, update: int) -> float:
        settings = self._settings
        decay_updates = settings.decay_rounds * settings.updates_per_round
        return scheduled_rate(settings.learning_rate, update, self.schedule.updates, decay_updates)

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self._vpt, folder, training=training)


def _loss(head: nn.Module, latent: Tensor, actions: Tensor) -> Tensor:
    assert isinstance(head, JointHead | FactoredHead)
    buttons, camera = actions.unbind(-1)
    real = torch.ones_like(camera)
    return cloning_loss(*head.log_prob(latent, buttons, camera), camera, real) / CLIP_STEPS


def collect_round(
    make_play: PlayFactory, settings: PretrainingSettings, number: int, _: Path, folder: Path
) -> None:
    """Write a round's ``Play``. Only teachers play, so it does not depend on the checkpoint."""
    frames: list[np.ndarray] = []
    clip_starts: list[int] = []
    actions, player = [], []
    for index, task in enumerate(settings.tasks):
        rng = np.random.default_rng([settings.seed, number, index])
        env, teachers = make_play(task, settings.tasks)
        with env:
            enough = len(frames) + settings.frames_per_round / len(settings.tasks)
            while len(frames) < enough:
                first = len(frames)
                for frame, labels in _episode(env, teachers, index, rng):
                    frames.append(frame)
                    actions.append(labels)
                    player.append(index)
                clip_starts += range(first, len(frames) - CLIP_STEPS + 1)
    play = Play(np.stack(frames), np.array(actions), np.array(player), np.array(clip_starts))
    write_entry(folder, [vars(play)])


def _episode(
    env: gym.Env[Any, Any], teachers: Sequence[Agent], player: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, list[tuple[int, int]]]]:
    rollout = Rollout(env, int(rng.integers(FIRST_EVALUATION_SEED)), max_steps=_MAX_EPISODE_STEPS)
    for teacher in teachers:
        teacher.reset()
    noise = ActionNoise(rng)
    while not rollout.done:
        wanted = [teacher.act(rollout.obs) for teacher in teachers]
        frame = resize_frames(rollout.obs["pov"], NANO.image_size, NANO.antialias)
        yield frame, [encode_action(action) for action in wanted]
        rollout.step(noise.perturb(wanted[player]))
