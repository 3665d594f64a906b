"""Trains a pointer from scripted teachers, by DAgger. Its run's ``episodes/`` are a cache."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Generator, Iterator, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from policies import checkpoints
from policies.blocks.muon import muon_with_adam, scheduled_rate
from policies.rocket2.loading import POLICY_NAME
from policies.rocket2.network import Rocket2Network
from policies.rocket2.policy import save_network
from policies.rocket2.training.collection import TaskFactory, check_tasks, collect_round
from policies.rocket2.training.losses import compute_losses
from policies.rocket2.training.replay import GOAL_VIEWS_PER_CLIP, Batch, Replay, learner_success
from policies.rocket2.training.settings import GENERAL_ADVICE, TrainingSettings
from policies.training.cache import Collector
from policies.training.distributed import SINGLE_PROCESS, ProcessGroup, process_group
from policies.training.loop import fit
from policies.training.runs import Run, holds_a_run
from policies.training.trainer import Figures, Loss, NetworkTrainer, Round, Schedule, seeded

# Updates alternate: long clips teach control and memory, and short ones cover many more scenes.
_LONG_CLIP_STEPS = 9
_SHORT_CLIP_STEPS = 2


def train_rocket2(
    make_task: TaskFactory,
    settings: TrainingSettings,
    folder: str | Path,
    device: str = "cpu",
    shared_episodes: Path | None = None,
) -> Path:
    """Train a pointer, or resume the run in the folder, and return the checkpoint's path.

    Args:
        make_task: must give varied scenes if the settings say ``varied``.
        shared_episodes: keep the episodes here, for other runs that would collect the same.
    """
    if shared_episodes and settings.teacher_rounds < settings.rounds:
        raise ValueError("Runs can share episodes only if the teachers play every round.")
    with process_group(device) as (group, place):
        group.on_main(lambda: check_tasks(make_task, settings.tasks))
        resumes, asked = holds_a_run(folder), settings.preset
        if asked is None:
            # A resumed run has its own weights, and what it started from may be gone.
            own = Path(folder).expanduser() / "policy"
            source = settings.checkpoint and (
                own if (own / checkpoints.CONFIG_FILE).exists() else settings.checkpoint
            )
            settings = replace(settings, preset=preset_of(source) if source else "nano")
        trainer = PointerTrainer(make_task, settings, place, group, shared_episodes)
        if settings.checkpoint is not None and not resumes:
            trainer.start_from(settings.checkpoint, may_start_layers=asked is not None)
        return fit(trainer, folder, asdict(settings))


class PointerTrainer(NetworkTrainer[Rocket2Network, Batch]):
    """Each round learns from the latest rounds' episodes, while the next one's are played."""

    cache_name = "episodes"

    def __init__(
        self,
        make_task: TaskFactory,
        settings: TrainingSettings,
        device: torch.device,
        group: ProcessGroup = SINGLE_PROCESS,
        shared_episodes: Path | None = None,
    ) -> None:
        self._settings, self._shared_episodes = settings, shared_episodes
        self._play = functools.partial(collect_round, make_task, settings)
        self.schedule = Schedule.of_rounds(settings.rounds, settings.updates_per_round)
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

    def prepare(self, run: Run, resources: contextlib.ExitStack) -> None:
        settings, cache = self._settings, run.folder / self.cache_name
        if self._shared_episodes:
            cache = self._shared_episodes / settings.teachers_episodes_name
        self._collector = resources.enter_context(
            Collector(run, cache, self._play, settings.rounds)
        )

    def batches(self, round: Round) -> Iterator[Batch]:
        self._collector.forget(round.number - self._settings.replay_rounds)
        with self._collector.latest(round.number, self._settings.replay_rounds) as folders:
            replay = Replay(folders)
            yield from (self.draw(replay, number) for number in round.updates)

    def draw(self, replay: Replay, number: int) -> Batch:
        """Return this process's clips for the run's ``number``-th update."""
        short = number % 2 == 1
        steps = _SHORT_CLIP_STEPS if short else _LONG_CLIP_STEPS
        clips, rng = self._clips(steps), np.random.default_rng([self._settings.seed, number])
        batch = replay.sample(clips, steps, short, rng, self._settings.mirror_share)
        return batch.to(self.device, self.group.shard(clips))

    def losses(self, batch: Batch) -> Generator[Loss, None, None]:
        with self.autocast:
            losses = compute_losses(self.network, batch, self.group)
        total = (
            losses.cloning
            + self._settings.consistency_weight * losses.consistency
            + self._settings.visibility_weight * losses.visibility
        )
        yield Loss(total, vars(losses))

    def learning_rate(self, update: int) -> float:
        settings = self._settings
        decay_updates = settings.decay_rounds * settings.updates_per_round
        return scheduled_rate(settings.learning_rate, update, self.schedule.updates, decay_updates)

    def evaluate(self, round: Round) -> Figures:
        """The next round's episodes were played by the policy as this round began."""
        success = learner_success(self._collector.folder_of(round.number + 1))
        return {} if success is None else {"learner_success": success}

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
