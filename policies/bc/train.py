"""Behavioural cloning, in lanes that each read through demonstrations, a chunk at a time.

The ``frames/`` in the run's folder are a cache.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from envwrappers.codec import STILL_CAMERA_INDEX
from envwrappers.demos import Demo
from policies.bc.policy import POLICY_NAME
from policies.bc.settings import BCSettings
from policies.blocks.temporal import Memory
from policies.training.distributed import SINGLE_PROCESS, ProcessGroup, process_group
from policies.training.loop import fit
from policies.training.runs import Log, Run
from policies.training.trainer import Figures, Loss, NetworkTrainer, Round, Schedule
from policies.tuning.demos import DecodedDemos, chosen_demos, describe_run
from policies.tuning.settings import rate_at_width
from policies.vpt.loading import load_network, save_network
from policies.vpt.network import VPTNetwork

_WARM_UP_SHARE = 0.05
_STEPS_TO_READ, _FEWEST_EPOCHS, _MOST_EPOCHS = 128_000, 4, 32
_SHORTEST_STRETCH_STEPS = 16


def train_bc(
    demos_folder: str | Path,
    out: str | Path,
    settings: BCSettings = BCSettings(),  # noqa: B008
    device: str = "cpu",
) -> Path:
    """Fine-tune a VPT on a folder, or resume the run in ``out``. Return the checkpoint's path."""
    with process_group(device) as (group, place):
        demos, network = chosen_demos(demos_folder, settings), load_network(settings.base)
        group.require_work_for_all(settings.lanes, "lanes", "raise lanes")
        settings = replace(settings, epochs=settings.epochs or usual_epochs(demos))
        description = describe_run(settings, network, demos)
        return fit(BCTrainer(network, demos, settings, place, group), out, description)


def usual_epochs(demos: Iterable[Demo]) -> int:
    """Return more passes for less data, since a few steps make few updates."""
    # The cache reports any damage.
    actions = (x for demo in demos for x in demo.actions(on_problem=lambda _: None))
    steps = sum(1 for _ in itertools.islice(actions, _STEPS_TO_READ // _FEWEST_EPOCHS))
    return min(math.ceil(_STEPS_TO_READ / max(steps, 1)), _MOST_EPOCHS)


class Place(NamedTuple):
    """Where a lane's chunk begins, and whether its memory starts afresh there."""

    demo: int
    start: int
    first: bool


class Batch(NamedTuple):
    """A chunk from each lane, padded where a demonstration ends.

    Attributes:
        frames: uint8 (lane, step, height, width, 3).
        actions: (lane, step, 2), the button and camera classes.
        real: (lane, step), false on padding.
        first: (lane,), true where the memory must start afresh.
    """

    frames: np.ndarray
    actions: np.ndarray
    real: np.ndarray
    first: np.ndarray


def reading_order(lengths: Sequence[int], settings: BCSettings) -> Iterator[list[Place | None]]:
    """Yield each update's places. A lane has none once the last epoch has been handed out."""
    assert settings.epochs is not None
    rng, stretches = np.random.default_rng(settings.seed), _stretches(lengths, settings)
    waiting = (
        stretches[x] for _ in range(settings.epochs) for x in rng.permutation(len(stretches))
    )

    def lane() -> Iterator[Place]:
        for demo, starts in waiting:
            yield from (Place(demo, start, start == starts[0]) for start in starts)

    lanes = [lane() for _ in range(min(settings.lanes, len(stretches)))]
    while any(places := [next(each, None) for each in lanes]):
        yield places


def _stretches(lengths: Sequence[int], settings: BCSettings) -> list[tuple[int, list[int]]]:
    """Return a demonstration and its chunks' starts, for each stretch that a lane reads whole.

    Too few demonstrations are cut up, or a batch would hold only a few steps in a row.
    """
    usable = np.flatnonzero(lengths).tolist()
    stretches = []
    for demo in usable:
        starts = np.arange(0, lengths[demo], settings.chunk_steps)
        fitting = min(max(lengths[demo] // _SHORTEST_STRETCH_STEPS, 1), len(starts))
        count = min(math.ceil(settings.lanes / len(usable)), fitting)
        stretches += [(demo, part.tolist()) for part in np.array_split(starts, count)]
    return stretches


class BCTrainer(NetworkTrainer[VPTNetwork, Batch]):
    """In a group, each process keeps to its share of the lanes, and holds only their memory."""

    cache_name = "frames"

    def __init__(
        self,
        network: VPTNetwork,
        demos: Sequence[Demo],
        settings: BCSettings,
        device: torch.device,
        group: ProcessGroup = SINGLE_PROCESS,
    ) -> None:
        assert settings.epochs is not None
        self._demos, self._settings, self._epochs = demos, settings, settings.epochs
        network.to(device).train().requires_grad_()
        self._peak_rate = rate_at_width(settings.learning_rate, network.settings.width)
        parameters = list(network.parameters())
        groups: list[dict[str, Any]] = [
            {"params": [x for x in parameters if x.ndim > 1]},
            {"params": [x for x in parameters if x.ndim <= 1], "weight_decay": 0},
        ]
        optimiser = torch.optim.AdamW(
            groups, self._peak_rate, (0.9, 0.98), weight_decay=settings.weight_decay, fused=True
        )
        super().__init__(network, [optimiser], settings.precision, group)
        self._memory: Memory | None = None

    def is_finished(self, log: Log) -> bool:
        return bool(log) and log[-1]["epochs"] >= self._epochs

    def prepare(self, run: Run, resources: contextlib.ExitStack) -> None:
        settings, folder = self._settings, run.folder / self.cache_name
        self._frames = DecodedDemos(
            folder,
            self._demos,
            lambda chunks: map(self.network.resize, chunks),
            settings.null_actions,
            self.group,
        )
        lengths = self._frames.lengths
        self.group.require_work_for_all(sum(map(bool, lengths)), "demonstrations", "record more")
        updates = sum(1 for _ in reading_order(lengths, settings))
        self.schedule = Schedule(updates, settings.updates_per_round)
        done = len(run.log) * settings.updates_per_round
        self._unread = itertools.islice(reading_order(lengths, settings), done, None)

    def batches(self, round: Round) -> Iterator[Batch]:
        for places in itertools.islice(self._unread, len(round.updates)):
            yield self._read(places[self.group.shard(len(places))])

    def losses(self, batch: Batch) -> Generator[Loss, None, None]:
        frames, actions, real, first = (torch.from_numpy(x).to(self.device) for x in batch)
        memory = self._memory and self._memory.forgetting(first)
        with self.autocast:
            latent, self._memory = self.network(frames, memory)
            buttons_logp, camera_logp = self.network.log_probs(latent[real])
        buttons, camera = actions[real].unbind(-1)
        # A still camera is already told by the button class, so its own term is left out.
        loss = nn.functional.nll_loss(buttons_logp, buttons, reduction="sum")
        loss = loss + nn.functional.nll_loss(
            camera_logp, camera, reduction="sum", ignore_index=STILL_CAMERA_INDEX
        )
        right, steps = buttons_logp.argmax(-1) == buttons, self.group.sum(real.sum())
        means = {"loss": loss / steps, "buttons_accuracy": right.sum() / steps}
        padded_steps = self.group.sum(loss.new_tensor(real.numel()))
        yield Loss(loss / padded_steps, means | {"steps": real.sum()})

    def learning_rate(self, update: int) -> float:
        done = (update + 0.5) / self.schedule.updates
        return self._peak_rate * min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))

    def summarise(self, round: Round, measured: Sequence[Figures]) -> Figures:
        """Count every step alike, though some batches hold more padding than others."""
        steps, names = [x["steps"] for x in measured], ("loss", "buttons_accuracy")
        means = {name: fmean([x[name] for x in measured], steps) for name in names}
        return {
            "epochs": self._epochs * round.updates.stop / self.schedule.updates,
            **means,
        }

    def state_dict(self) -> dict[str, Any]:
        """Return a state with every lane's memory, so that any number of processes can take it."""
        memory = None
        if self._memory:
            blocks = tuple((self._of_all(k), self._of_all(v)) for k, v in self._memory.blocks)
            memory = blocks, self._of_all(self._memory.age)
        return {**super().state_dict(), "memory": memory}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        if state["memory"]:
            blocks, age = state["memory"]
            own_blocks = tuple((self._own(k), self._own(v)) for k, v in blocks)
            self._memory = Memory(own_blocks, self._own(age))

    def save_policy(self, folder: Path, training: Mapping[str, Any]) -> None:
        save_network(self.network, folder, policy=POLICY_NAME, training=training)

    def _read(self, places: Sequence[Place | None]) -> Batch:
        (width, height), chunk_steps = self.network.settings.image_size, self._settings.chunk_steps
        batch = Batch(
            np.zeros((len(places), chunk_steps, height, width, 3), np.uint8),
            np.zeros((len(places), chunk_steps, 2), np.int64),
            np.zeros((len(places), chunk_steps), bool),
            np.array([place is None or place.first for place in places]),
        )
        for lane, place in enumerate(places):
            if place is not None:
                frames, actions = self._frames.read(place.demo, place.start, chunk_steps)
                steps = np.s_[lane, : len(frames)]
                batch.frames[steps], batch.actions[steps], batch.real[steps] = frames, actions, True
        return batch

    def _of_all(self, lanes: Tensor) -> Tensor:
        return torch.cat(self.group.gather(lanes.cpu()))

    def _own(self, lanes: Tensor) -> Tensor:
        return lanes[self.group.shard(len(lanes))].to(self.device)
