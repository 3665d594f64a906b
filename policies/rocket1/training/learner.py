"""The gradient steps of a run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from envwrappers.goals import Interaction
from policies import checkpoints
from policies.blocks.action_heads import cloning_loss
from policies.blocks.muon import muon_with_adam, scheduled_rate
from policies.fast.precision import flushing_denormals
from policies.rocket1.loading import POLICY_NAME
from policies.rocket1.settings import NANO, ConvolutionSize
from policies.rocket1.small import SmallRocket1Network
from policies.rocket1.training.settings import Rocket1TrainingSettings
from policies.rocket2.training.replay import Batch, Replay
from policies.training.learner import NetworkLearner, seeded

_CLIP_STEPS = 9
# Steps from one mask to the next, with their shares. The paper's ROCKET-1 (3) gets none between.
_MASK_INTERVALS = {1: 0.45, 2: 0.1, 3: 0.45}


class Learner(NetworkLearner[SmallRocket1Network]):
    def __init__(self, settings: Rocket1TrainingSettings, device: torch.device) -> None:
        self._settings = settings
        assert isinstance(NANO.backbone, ConvolutionSize)
        with seeded(settings.seed):
            network = SmallRocket1Network(NANO, NANO.backbone)
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        super().__init__(
            network, muon_with_adam(network, settings.weight_decay), settings.precision
        )

    @flushing_denormals()
    def update(self, replay: Replay, number: int) -> dict[str, float]:
        """Take the run's ``number``-th gradient step, and return the cloning loss of a step."""
        settings = self._settings
        rng = np.random.default_rng([settings.seed, number])
        batch = replay.sample(settings.clips_per_update, _CLIP_STEPS, False, rng).to(self.device)
        intervals = rng.choice(
            list(_MASK_INTERVALS), settings.clips_per_update, p=list(_MASK_INTERVALS.values())
        )
        buttons, camera = batch.teacher_actions.unbind(-1)
        # ROCKET-2 needs some clips without a goal, for its guidance. Here they would be noise.
        counted = batch.real & (batch.interactions != Interaction.NONE)[:, None]
        with self._autocast:
            latent, _ = self.network(*network_inputs(batch, intervals))
            logps = self.network.action_head.log_prob(latent, buttons, camera)
        loss = cloning_loss(*logps, camera, counted) / _CLIP_STEPS
        per_round = settings.updates_per_round
        rate = scheduled_rate(
            settings.learning_rate, number, settings.rounds * per_round, per_round
        )
        loss.backward()
        self._step(rate)
        return {"cloning": loss.item()}

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        details = {"settings": asdict(self.network.settings), "training": training}
        checkpoints.write_checkpoint(folder, POLICY_NAME, details, self.network.state_dict())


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
