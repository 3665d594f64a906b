"""Trains the small ROCKET-1 on the teachers' episodes that ROCKET-2's ``nano`` learns from.

The run's ``episodes/`` are a cache. The default settings made the shipped ``rocket1-nano``.
"""

from __future__ import annotations

import functools
from collections.abc import Generator, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from envwrappers.goals import Interaction
from envwrappers.tasks import INTERACTION12
from policies.blocks.action_heads import cloning_loss
from policies.fast.precision import MixedPrecision
from policies.rocket1.baseline import BaselineTrainer
from policies.rocket1.loading import POLICY_NAME
from policies.rocket1.settings import NANO, ConvolutionSize
from policies.rocket1.small import SmallRocket1Network
from policies.rocket2.training.collection import TaskFactory, check_tasks
from policies.rocket2.training.replay import Batch, Replay
from policies.rocket2.training.settings import TrainingSettings
from policies.training import checks
from policies.training.distributed import single_process_device
from policies.training.loop import fit
from policies.training.trainer import Loss, Round

_CLIP_STEPS = 9
# Steps from one mask to the next, with their shares. The paper's ROCKET-1 (3) gets none between.
_MASK_INTERVALS = {1: 0.45, 2: 0.1, 3: 0.45}

#: Clips, and for each the steps from one mask to the next.
MaskedClips = tuple[Batch, np.ndarray]


@dataclass(frozen=True)
class Rocket1TrainingSettings:
    """Each round plays new episodes, and then learns from all so far."""

    tasks: tuple[str, ...] = INTERACTION12
    """The tasks to learn."""
    rounds: int = 3
    """How many rounds to run. The rate falls to zero over the last."""
    episodes_per_round: int = 384
    """New scenes in each round, shared among the tasks."""
    updates_per_round: int = 600
    """Gradient steps in each round."""
    clips_per_update: int = 16
    """Clips of nine steps in one gradient step."""
    learning_rate: float = 5e-3
    """The peak rate."""
    weight_decay: float = 0.1
    """Decay of the hidden matrices."""
    seed: int = 0
    """Fixes the first weights, the scenes and the batches."""
    precision: MixedPrecision = "float32"
    """bfloat16 is mixed precision, for a GPU. The weights stay in float32."""

    def __post_init__(self) -> None:
        checks.require_counts(self, "clips_per_update")
        self.for_collecting()  # It checks the rest.

    def for_collecting(self) -> TrainingSettings:
        """Return ``nano``'s settings for these episodes, all of which the teachers play."""
        shared = {name: x for name, x in vars(self).items() if name != "clips_per_update"}
        return TrainingSettings(**shared, teacher_rounds=self.rounds, replay_rounds=self.rounds)


def train_rocket1(
    make_task: TaskFactory,
    settings: Rocket1TrainingSettings,
    folder: str | Path,
    device: str = "cpu",
) -> Path:
    """Train the small ROCKET-1, or resume the run in the folder, and return its checkpoint."""
    trainer = Rocket1Trainer(make_task, settings, single_process_device(device, "ROCKET-1"))
    check_tasks(make_task, settings.tasks)
    return fit(trainer, folder, asdict(settings))


class Rocket1Trainer(BaselineTrainer[SmallRocket1Network, MaskedClips]):
    policy_name = POLICY_NAME

    def __init__(
        self, make_task: TaskFactory, settings: Rocket1TrainingSettings, device: torch.device
    ) -> None:
        self._settings = settings
        assert isinstance(NANO.backbone, ConvolutionSize)
        make_network = functools.partial(SmallRocket1Network, NANO, NANO.backbone)
        super().__init__(make_task, settings.for_collecting(), make_network, device)

    def batches(self, round: Round) -> Iterator[MaskedClips]:
        clips, shares = self._settings.clips_per_update, list(_MASK_INTERVALS.values())
        with self._collector.latest(round.number, self.schedule.rounds) as folders:
            replay = Replay(folders)
            for number in round.updates:
                rng = np.random.default_rng([self._settings.seed, number])
                batch = replay.sample(clips, _CLIP_STEPS, False, rng).to(self.device)
                yield batch, rng.choice(list(_MASK_INTERVALS), clips, p=shares)

    def losses(self, clips: MaskedClips) -> Generator[Loss, None, None]:
        batch, intervals = clips
        buttons, camera = batch.teacher_actions.unbind(-1)
        # ROCKET-2 needs some clips without a goal, for its guidance. Here they would be noise.
        counted = batch.real & (batch.interactions != Interaction.NONE)[:, None]
        with self.autocast:
            latent, _ = self.network(*network_inputs(batch, intervals))
            logps = self.network.action_head.log_prob(latent, buttons, camera)
        loss = cloning_loss(*logps, camera, counted) / _CLIP_STEPS
        yield Loss(loss, {"cloning": loss})


def network_inputs(batch: Batch, intervals: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
    """Return the played steps' views, masks and interactions, with no goal view.

    Args:
        intervals: for each clip, the steps from one mask to the next. The others are emptied.
    """
    steps = batch.real.shape[1]
    coverage, place = batch.coverage[:, -steps:, 0], batch.place[:, -steps:, 0]
    shown = place.new_tensor(np.arange(steps) % intervals[:, None] == 0)
    masks = torch.cat([coverage.flatten(2), place], dim=-1) * shown[..., None]
    return batch.images[:, -steps:], masks, batch.interactions[:, None].expand(-1, steps)
