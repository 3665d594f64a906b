"""Trains a small GROOT as a conditional VAE, on the teachers' episodes that ROCKET-1 learns from.

Each episode is its own reference. Its code is drawn from the whole video's distribution, and must
explain the actions; a KL term to the first frame's keeps it from spelling them out. Like ROCKET-2,
and unlike the paper's GROOT, it also learns where the target is.
"""

from __future__ import annotations

import functools
from collections.abc import Generator, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.distributions import kl_divergence

from envwrappers.tasks import INTERACTION12
from policies.blocks.action_heads import cloning_loss
from policies.fast.precision import MixedPrecision
from policies.groot.loading import POLICY_NAME
from policies.groot.settings import SMALL
from policies.groot.small import KEY_FRAMES, Pointing, SmallGrootNetwork
from policies.rocket1.baseline import BaselineTrainer
from policies.rocket1.settings import ConvolutionSize
from policies.rocket2.training.collection import TaskFactory, check_tasks
from policies.rocket2.training.replay import mirrored
from policies.rocket2.training.settings import TrainingSettings
from policies.training import checks
from policies.training.cache import read_entry
from policies.training.distributed import single_process_device
from policies.training.loop import fit
from policies.training.trainer import Loss, Round

_CLIP_STEPS = 5
_PLACE_WEIGHT = 10.0


@dataclass(frozen=True)
class GrootTrainingSettings:
    """Each round plays new episodes, and then learns from all so far."""

    tasks: tuple[str, ...] = INTERACTION12
    """The tasks to learn."""
    rounds: int = 3
    """How many rounds to run. The rate falls to zero over the last."""
    episodes_per_round: int = 384
    """New scenes in each round, shared among the tasks."""
    updates_per_round: int = 700
    """Gradient steps in each round."""
    clips_per_update: int = 16
    """Clips of five steps in one gradient step, each with its episode's video."""
    learning_rate: float = 5e-3
    """The peak rate."""
    weight_decay: float = 0.1
    """Decay of the hidden matrices."""
    kl_weight: float = 0.002
    """Weight of the code's divergence from the first frame's, against 1 for a step's cloning."""
    pointing_weight: float = 1.0
    """Weight of the loss for the target's place."""
    seed: int = 0
    """Fixes the first weights, the scenes and the batches."""
    precision: MixedPrecision = "float32"
    """bfloat16 is mixed precision. The weights stay in float32."""

    def __post_init__(self) -> None:
        checks.require_counts(self, "clips_per_update")
        checks.require_not_negative(self, "kl_weight")
        checks.require_positive(self, "pointing_weight")
        self.for_collecting()  # It checks the rest.

    def for_collecting(self) -> TrainingSettings:
        """Return ``nano``'s settings for whole episodes, all of which the teachers play."""
        own = ("clips_per_update", "kl_weight", "pointing_weight")
        shared = TrainingSettings(**{name: x for name, x in vars(self).items() if name not in own})
        return replace(shared, teacher_rounds=self.rounds, glimpse_share=0.0)


class Clips(NamedTuple):
    """Along the image axis come the video's key frames, another camera's view, and the steps.

    Attributes:
        images: uint8 (clip, image, height, width, 3).
        coverage: (clip, image, cell) share of each cell that the target covers.
        place: (clip, image, 6) its centre and box.
        actions: (clip, step, 2) the teacher's button and camera classes.
        noise: (clip, width) for drawing the code.
    """

    images: Tensor
    coverage: Tensor
    place: Tensor
    actions: Tensor
    noise: Tensor


def train_groot(
    make_task: TaskFactory, settings: GrootTrainingSettings, folder: str | Path, device: str = "cpu"
) -> Path:
    """Train the small GROOT, or resume the run in the folder, and return its checkpoint."""
    trainer = GrootTrainer(make_task, settings, single_process_device(device, "GROOT"))
    check_tasks(make_task, settings.tasks)
    return fit(trainer, folder, asdict(settings))


class GrootTrainer(BaselineTrainer[SmallGrootNetwork, Clips]):
    policy_name = POLICY_NAME

    def __init__(
        self, make_task: TaskFactory, settings: GrootTrainingSettings, device: torch.device
    ) -> None:
        self._settings = settings
        assert isinstance(SMALL.backbone, ConvolutionSize)
        make_network = functools.partial(SmallGrootNetwork, SMALL, SMALL.backbone)
        super().__init__(make_task, settings.for_collecting(), make_network, device)

    def batches(self, round: Round) -> Iterator[Clips]:
        with self._collector.latest(round.number, self.schedule.rounds) as folders:
            episodes = read_episodes(folders)
            for number in round.updates:
                rng = np.random.default_rng([self._settings.seed, number])
                clips = draw_clips(episodes, self._settings.clips_per_update, rng)
                yield Clips(*(x.to(self.device) for x in clips))

    def losses(self, clips: Clips) -> Generator[Loss, None, None]:
        network, steps = self.network, slice(-_CLIP_STEPS, None)
        # The choice among look-alikes is made from afar, so the first frame is pointed at too.
        shown = [0, *range(KEY_FRAMES, clips.images.shape[1])]
        buttons, camera = clips.actions.unbind(-1)
        with self.autocast:
            embedded = network.embed(clips.images)
            posterior, prior = network.code_distributions(embedded[:, :KEY_FRAMES])
            codes = posterior.mean + posterior.stddev * clips.noise
            pointing = network.point(embedded[:, shown], codes)
            missed, chosen = pointing_loss(
                pointing, clips.coverage[:, shown], clips.place[:, shown]
            )
            # The teacher's actions are for the true target, so they are learned at its best cell.
            places = pointing.places[:, steps].detach()
            latent, _ = network.steer(embedded[:, steps], places, chosen[:, steps])
            logps = network.action_head.log_prob(latent, buttons, camera)
        cloning = cloning_loss(*logps, camera, torch.ones_like(camera)) / _CLIP_STEPS
        kl = kl_divergence(posterior, prior).sum(-1).mean()
        found = (pointing.logits.argmax(-1) == chosen)[:, 0].float().mean()
        loss = cloning + self._settings.kl_weight * kl + self._settings.pointing_weight * missed
        yield Loss(loss, {"cloning": cloning, "kl": kl, "pointing": missed, "first_look": found})


def pointing_loss(pointing: Pointing, coverage: Tensor, place: Tensor) -> tuple[Tensor, Tensor]:
    """Return the loss, and the index of the best of the logits that would have been right."""
    shares = torch.cat([coverage, (coverage.sum(-1, keepdim=True) == 0).float()], dim=-1)
    shares = shares / shares.sum(-1, keepdim=True)
    cross_entropy = -(shares * pointing.logits.log_softmax(-1)).sum(-1)
    errors = (pointing.places - place[:, :, None]).abs().mean(-1)
    loss = cross_entropy + _PLACE_WEIGHT * (shares[..., :-1] * errors).sum(-1)
    return loss.mean(), pointing.logits.masked_fill(shares == 0, -torch.inf).argmax(-1)


def read_episodes(folders: Sequence[Path]) -> list[list[np.ndarray]]:
    """Return each episode's rows: those of its goal cameras, and those of its steps."""
    return [
        np.split(entry["rows"][first : first + views + steps], [views])
        for entry in map(read_entry, folders)
        for first, views, steps, _ in entry["episodes"].tolist()
    ]


def draw_clips(episodes: Sequence[list[np.ndarray]], count: int, rng: np.random.Generator) -> Clips:
    drawn = []
    for number in rng.integers(len(episodes), size=count):
        views, steps = episodes[number]
        last = len(steps) - 1
        jitter = rng.uniform(-0.4, 0.4, KEY_FRAMES) * (np.arange(KEY_FRAMES) > 0)
        keys = (np.arange(KEY_FRAMES) + jitter) / (KEY_FRAMES - 1) * last
        # Overshooting both ends gives the first look and the last press their full share.
        start = np.clip(rng.integers(-2, last), 0, max(last + 1 - _CLIP_STEPS, 0))
        clip = steps[np.minimum(start + np.arange(_CLIP_STEPS), last)]
        video = steps[keys.round().clip(0, last).astype(int)]
        rows = np.concatenate([video, views[rng.integers(len(views), size=1)], clip])
        # The teachers always search to the right, so a search has no mirror image.
        can_mirror = clip["coverage"][:, 0].any((1, 2)).all()
        drawn.append(mirrored(rows) if can_mirror and rng.random() < 0.5 else rows)
    rows = np.stack(drawn)
    arrays = (
        rows["image"],
        rows["coverage"][:, :, 0].reshape(*rows.shape, -1),
        rows["place"][:, :, 0],
        rows["teacher_action"][:, -_CLIP_STEPS:],
        rng.standard_normal((count, SMALL.width), np.float32),
    )
    return Clips(*(torch.from_numpy(np.ascontiguousarray(x)) for x in arrays))
