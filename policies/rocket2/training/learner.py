"""The gradient steps of a run, and the state that resumes them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from policies import checkpoints
from policies.blocks.muon import MuonWithAdam, scheduled_rate
from policies.precision import flushing_denormals
from policies.rocket2.loading import load_network
from policies.rocket2.network import Rocket2Network
from policies.rocket2.policy import save_network
from policies.rocket2.training.losses import compute_losses
from policies.rocket2.training.replay import GOAL_VIEWS_PER_CLIP, Replay
from policies.rocket2.training.settings import TrainingSettings

# Updates alternate: long clips teach control and memory, and short ones cover many more scenes.
_LONG_CLIP_STEPS = 9
_SHORT_CLIP_STEPS = 2


class Learner:
    def __init__(self, settings: TrainingSettings, device: torch.device) -> None:
        self._settings = settings
        self._device = device
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            self.network = Rocket2Network(settings.network)
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = MuonWithAdam(self.network, settings.weight_decay)

    def start_from(self, source: str) -> None:
        """Take the tensors of a checkpoint that fit this network."""
        wanted = self.network.state_dict()
        given = load_network(checkpoints.locate(source))[0].state_dict()
        # A layer is taken whole or not at all, and the stem only for the same kind of input.
        unfit = tuple(
            "vision.stem." if name.startswith("vision.stem.") else name.rpartition(".")[0] + "."
            for name in wanted.keys() & given.keys()
            if wanted[name].shape != given[name].shape
        )
        fitting = {
            name: x for name, x in given.items() if name in wanted and not name.startswith(unfit)
        }
        if 2 * len(fitting) < len(wanted):
            cause = (
                f"only {len(fitting)} of the preset's {len(wanted)} tensors can be taken from it."
            )
            raise checkpoints.CheckpointError(source, cause)
        self.network.load_state_dict(fitting, strict=False)

    @flushing_denormals()
    def update(self, replay: Replay, number: int) -> dict[str, float]:
        """Take the run's ``number``-th gradient step, and return its measurements."""
        settings = self._settings
        short = number % 2 == 1
        steps = _SHORT_CLIP_STEPS if short else _LONG_CLIP_STEPS
        clips = max(2, settings.images_per_update // (steps + GOAL_VIEWS_PER_CLIP))
        rng = np.random.default_rng([settings.seed, number])
        batch = replay.sample(clips, steps, short, rng, self._device, settings.mirror_share)
        losses = compute_losses(self.network, batch)
        total = (
            losses.cloning
            + settings.consistency_weight * losses.consistency
            + settings.visibility_weight * losses.visibility
        )
        rate = scheduled_rate(
            settings.learning_rate,
            number,
            settings.rounds * settings.updates_per_round,
            settings.decay_rounds * settings.updates_per_round,
        )
        self._optimiser.descend(total, rate)
        return {name: value.item() for name, value in vars(losses).items()}

    def state_dict(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimisers": self._optimiser.state()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimiser.load_state(state["optimisers"])

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self.network, folder, training=training)
