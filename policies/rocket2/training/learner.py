"""The gradient steps of a run, and the state that resumes them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from policies.blocks.muon import Muon
from policies.rocket2.network import Rocket2Network
from policies.rocket2.policy import save_network
from policies.rocket2.settings import PRESETS
from policies.rocket2.training.losses import compute_losses
from policies.rocket2.training.replay import GOAL_VIEWS_PER_CLIP, Replay
from policies.rocket2.training.settings import TrainingSettings

# Updates alternate: long clips teach control and memory, and short ones cover many more scenes.
_LONG_CLIP_STEPS = 9
_SHORT_CLIP_STEPS = 2
_WARM_UP_UPDATES = 40
_MIN_MUON_SIDE = 16


class Learner:
    def __init__(self, settings: TrainingSettings, device: torch.device) -> None:
        self._settings = settings
        self._device = device
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(settings.seed)
            self.network = Rocket2Network(PRESETS["nano"])
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        hidden = {
            f"{name}.weight"
            for name, layer in self.network.named_modules()
            if isinstance(layer, nn.Linear | nn.Conv2d)
            and min(layer.weight.flatten(1).shape) >= _MIN_MUON_SIDE
            and "head" not in name
        }
        parameters = dict(self.network.named_parameters())
        rate = settings.learning_rate
        self._optimisers = (
            Muon(
                [x for name, x in parameters.items() if name in hidden], rate, settings.weight_decay
            ),
            torch.optim.Adam(
                [x for name, x in parameters.items() if name not in hidden],
                rate,
                betas=(0.9, 0.98),
                fused=True,
            ),
        )

    def update(self, replay: Replay, number: int) -> dict[str, float]:
        """Take the run's ``number``-th gradient step, and return its measurements."""
        settings = self._settings
        short = number % 2 == 1
        steps = _SHORT_CLIP_STEPS if short else _LONG_CLIP_STEPS
        clips = max(2, settings.images_per_update // (steps + GOAL_VIEWS_PER_CLIP))
        rng = np.random.default_rng([settings.seed, number])
        losses = compute_losses(self.network, replay.sample(clips, steps, short, rng, self._device))
        total = (
            losses.cloning
            + settings.consistency_weight * losses.consistency
            + settings.visibility_weight * losses.visibility
        )
        self.network.zero_grad()
        total.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, error_if_nonfinite=True)
        for optimiser in self._optimisers:
            optimiser.param_groups[0]["lr"] = self._learning_rate(number)
            optimiser.step()
        return {name: value.item() for name, value in vars(losses).items()}

    def state_dict(self) -> dict[str, Any]:
        optimisers = [optimiser.state_dict() for optimiser in self._optimisers]
        return {"network": self.network.state_dict(), "optimisers": optimisers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        for optimiser, saved in zip(self._optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self.network, folder, training=training)

    def _learning_rate(self, number: int) -> float:
        settings = self._settings
        rounds_left = settings.rounds - number / settings.updates_per_round
        share = min((number + 1) / _WARM_UP_UPDATES, 1, rounds_left / settings.decay_rounds)
        return settings.learning_rate * share
