"""What the small ROCKET-1's and the small GROOT's trainers share: the teachers' episodes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar, cast

import torch
from torch import nn

from policies import checkpoints
from policies.blocks.muon import muon_with_adam, scheduled_rate
from policies.rocket2.training.collection import TaskFactory, collect_round
from policies.rocket2.training.settings import TrainingSettings
from policies.training.cache import Collector
from policies.training.runs import Run
from policies.training.trainer import NetworkTrainer, Schedule, seeded

_Network = TypeVar("_Network", bound=nn.Module)
_Batch = TypeVar("_Batch")


class BaselineTrainer(NetworkTrainer[_Network, _Batch]):
    """Trains a new convolutional network. The rate falls to zero over the last round."""

    cache_name = "episodes"
    policy_name: str

    def __init__(
        self,
        make_task: TaskFactory,
        settings: TrainingSettings,
        make_network: Callable[[], _Network],
        device: torch.device,
    ) -> None:
        self._peak_rate = settings.learning_rate
        self._play = functools.partial(collect_round, make_task, settings)
        self.schedule = Schedule.of_rounds(settings.rounds, settings.updates_per_round)
        with seeded(settings.seed):
            network = make_network()
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        optimisers = muon_with_adam(network, settings.weight_decay)
        super().__init__(network, optimisers, settings.precision)

    def prepare(self, run: Run, resources: contextlib.ExitStack) -> None:
        collector = Collector(run, run.folder / self.cache_name, self._play, self.schedule.rounds)
        self._collector = resources.enter_context(collector)

    def learning_rate(self, update: int) -> float:
        schedule = self.schedule
        return scheduled_rate(self._peak_rate, update, schedule.updates, schedule.updates_per_round)

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        details = {"settings": asdict(cast(Any, self.network.settings)), "training": training}
        checkpoints.write_checkpoint(folder, self.policy_name, details, self.network.state_dict())
