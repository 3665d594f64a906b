"""The gradient steps of a run that learns from the teachers."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from policies import checkpoints
from policies.blocks.muon import muon_with_adam, scheduled_rate
from policies.fast.precision import flushing_denormals
from policies.rocket2.loading import POLICY_NAME
from policies.rocket2.network import Rocket2Network
from policies.rocket2.policy import save_network
from policies.rocket2.training.losses import compute_losses
from policies.rocket2.training.replay import GOAL_VIEWS_PER_CLIP, Replay
from policies.rocket2.training.settings import GENERAL_ADVICE, TrainingSettings
from policies.training.distributed import SINGLE_PROCESS, ProcessGroup
from policies.training.learner import NetworkLearner, seeded

# Updates alternate: long clips teach control and memory, and short ones cover many more scenes.
_LONG_CLIP_STEPS = 9
_SHORT_CLIP_STEPS = 2


class Learner(NetworkLearner[Rocket2Network]):
    def __init__(
        self, settings: TrainingSettings, device: torch.device, group: ProcessGroup = SINGLE_PROCESS
    ) -> None:
        self._settings = settings
        group.require_work_for_all(
            self._clips(_LONG_CLIP_STEPS), "clips", "raise images_per_update"
        )
        with seeded(settings.seed):
            network = Rocket2Network(settings.network)
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        super().__init__(
            network, muon_with_adam(network, settings.weight_decay), settings.precision, group
        )

    def start_from(self, source: str, may_start_layers: bool = False) -> None:
        """Take a checkpoint's tensors.

        Args:
            may_start_layers: the user asked for a preset, so those that do not fit it stay new.
        """
        checkpoints.require_trained(folder := _pointer_folder(source))
        wanted = self.network.state_dict()
        given = checkpoints.read_tensors(folder / checkpoints.WEIGHTS_FILE)
        # A layer is taken whole or not at all, and the stem only for the same kind of input.
        unfit = tuple(
            "vision.stem." if name.startswith("vision.stem.") else name.rpartition(".")[0] + "."
            for name in wanted.keys() & given.keys()
            if wanted[name].shape != given[name].shape
        )
        fitting = {
            name: x for name, x in given.items() if name in wanted and not name.startswith(unfit)
        }
        # The elimination starts from constants, and so may be turned on in any checkpoint.
        new = [name for name in wanted if name not in fitting and name != "vision.elimination"]
        if 2 * len(fitting) < len(wanted) or (new and not may_start_layers):
            cause = (
                f"only {len(fitting)} of the preset's {len(wanted)} tensors can be taken from it."
            )
            raise checkpoints.CheckpointError(source, cause)
        if new:
            layers = ", ".join(dict.fromkeys(name.rpartition(".")[0] for name in new))
            print(
                f"These layers are not in {source}, and start at random: {layers}", file=sys.stderr
            )
        self.network.load_state_dict(fitting, strict=False)

    @flushing_denormals()
    def update(self, replay: Replay, number: int) -> dict[str, float]:
        """Take the run's ``number``-th gradient step, and return its measurements."""
        settings = self._settings
        short = number % 2 == 1
        steps = _SHORT_CLIP_STEPS if short else _LONG_CLIP_STEPS
        clips, rng = self._clips(steps), np.random.default_rng([settings.seed, number])
        batch = replay.sample(clips, steps, short, rng, settings.mirror_share)
        with self._autocast:
            losses = compute_losses(
                self.network, batch.to(self.device, self.group.shard(clips)), self.group
            )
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
        total.backward()
        self._step(rate)
        return self.group.sum_figures({name: value.item() for name, value in vars(losses).items()})

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self.network, folder, training=training)

    def _clips(self, steps: int) -> int:
        return max(2, self._settings.images_per_update // (steps + GOAL_VIEWS_PER_CLIP))


def preset_of(source: str | Path) -> str:
    """Return the name of the pointer that a checkpoint is."""
    settings = checkpoints.read_config(_pointer_folder(source))["settings"]
    return "dino" if settings["vision"].get("backbone") else "nano"


def _pointer_folder(source: str | Path) -> Path:
    folder = checkpoints.locate(source)
    config = {} if folder.is_file() else checkpoints.read_config(folder)
    if config.get("policy") != POLICY_NAME:
        raise checkpoints.CheckpointError(source, "it is not a ROCKET-2 that crossview saved.")
    if config.get("settings", {}).get("vision", {}).get("kind") != "pointer":
        raise checkpoints.CheckpointError(source, f"it is no pointer. {GENERAL_ADVICE}")
    return folder
