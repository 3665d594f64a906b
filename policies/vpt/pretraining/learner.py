"""The gradient steps of pre-training.

The network clones the action played, as VPT did. On so little play that alone lets it drop
whatever the present player ignores, so extra heads on the latent also predict what each teacher
would have done. They are not saved with the policy.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from policies.blocks.action_heads import FactoredHead, JointHead, cloning_loss
from policies.blocks.muon import muon_with_adam, scheduled_rate
from policies.fast.precision import flushing_denormals
from policies.training.learner import NetworkLearner, seeded
from policies.vpt.loading import save_network
from policies.vpt.network import VPTNetwork
from policies.vpt.pretraining.play import CLIP_STEPS, Play
from policies.vpt.pretraining.settings import NANO, PretrainingSettings


class Learner(NetworkLearner[nn.ModuleDict]):
    def __init__(self, settings: PretrainingSettings, device: torch.device) -> None:
        self._settings = settings
        with seeded(settings.seed):
            self._vpt = VPTNetwork(NANO)
            self._teacher_heads = nn.ModuleList(FactoredHead(NANO.width) for _ in settings.tasks)
        network = nn.ModuleDict({"vpt": self._vpt, "heads": self._teacher_heads}).to(device)
        super().__init__(
            network, muon_with_adam(network, settings.weight_decay), settings.precision
        )

    @flushing_denormals()
    def update(self, replay: Sequence[Play], number: int) -> dict[str, float]:
        """Take the run's ``number``-th gradient step, and return its losses per frame."""
        settings = self._settings
        frames, actions, played = self._sample(replay, number)
        with self._autocast:
            latent, _ = self._vpt(frames)
            cloning = _loss(self._vpt.head, latent, played)
            alternatives = torch.stack(
                [
                    _loss(head, latent, actions[:, :, i])
                    for i, head in enumerate(self._teacher_heads)
                ]
            )
        rate = scheduled_rate(
            settings.learning_rate,
            number,
            settings.rounds * settings.updates_per_round,
            settings.decay_rounds * settings.updates_per_round,
        )
        (cloning + settings.alternatives_weight * alternatives.sum()).backward()
        self._step(rate)
        by_task = dict(zip(settings.tasks, alternatives.tolist(), strict=True))
        return {"cloning": cloning.item(), **by_task}

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self._vpt, folder, training=training)

    def _sample(self, replay: Sequence[Play], number: int) -> list[Tensor]:
        """Return clips of frames, of every teacher's actions and of the player's."""
        rng = np.random.default_rng([self._settings.seed, number])
        clips = []
        for index in rng.integers(len(replay), size=self._settings.clips_per_update):
            play = replay[index]
            rows = rng.choice(play.clip_starts) + np.arange(CLIP_STEPS)
            clips.append(
                (play.frames[rows], play.actions[rows], play.actions[rows, play.player[rows]])
            )
        return [torch.from_numpy(np.stack(x)).to(self.device) for x in zip(*clips, strict=True)]


def _loss(head: nn.Module, latent: Tensor, actions: Tensor) -> Tensor:
    assert isinstance(head, JointHead | FactoredHead)
    buttons, camera = actions.unbind(-1)
    real = torch.ones_like(camera)
    return cloning_loss(*head.log_prob(latent, buttons, camera), camera, real) / CLIP_STEPS
