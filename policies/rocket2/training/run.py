"""A whole training run in a folder: rounds of collecting and learning, resumable after each.

The folder holds ``policy/`` (the latest checkpoint), ``state.pt`` (what resumes the run),
``log.jsonl`` (a line per round) and ``episodes/`` (a cache).
"""

from __future__ import annotations

import io
import json
import shutil
import time
from concurrent.futures import Future
from dataclasses import asdict
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import torch
from rich.progress import Progress

from envwrappers.base import DEFAULT_RESOLUTION
from envwrappers.files import write_atomically
from envwrappers.workers import worker_pool
from policies.checkpoints import CheckpointError, read_torch_file
from policies.precision import checked_device
from policies.rocket2.policy import save_network
from policies.rocket2.training.collection import LessonFactory, collect_round
from policies.rocket2.training.learner import Learner
from policies.rocket2.training.replay import Replay
from policies.rocket2.training.settings import TrainingSettings

STATE_FORMAT_VERSION = 1
_STATE_FILE = "state.pt"


def train(
    make_lesson: LessonFactory, settings: TrainingSettings, folder: str | Path, device: str = "cpu"
) -> Path:
    """Train ``nano``, or resume the run in the folder, and return the checkpoint's path."""
    for task in settings.tasks:  # A mistyped one should fail before anything is written.
        make_lesson(task, DEFAULT_RESOLUTION)[0].close()
    folder, learning_device = Path(folder).expanduser(), checked_device(device)
    if not (folder / _STATE_FILE).exists() and any(
        file.suffix not in (".lock", ".partial") for file in folder.glob("*")
    ):
        raise ValueError(f"{folder} holds other files, and no run to resume. Choose a new one.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / "run.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(f"Another command is training in {folder}.") from None
    with lock:
        return _run_rounds(make_lesson, settings, _Run(settings, folder, learning_device))


def _run_rounds(make_lesson: LessonFactory, settings: TrainingSettings, run: _Run) -> Path:
    with worker_pool(1) as collector, Progress() as progress:
        total = settings.rounds * settings.updates_per_round
        bar = progress.add_task(
            "", total=total, completed=len(run.log) * settings.updates_per_round
        )

        def collect(number: int) -> Future[float | None] | None:
            episodes = run.episodes_folder(number)
            if number >= settings.rounds or episodes.exists():
                return None
            return collector.submit(
                collect_round, make_lesson, settings, number, run.policy_folder, episodes
            )

        for number in range(len(run.log), settings.rounds):
            started = time.monotonic()
            progress.update(bar, description=f"Round {number + 1}/{settings.rounds}: collecting")
            kept = range(max(0, number + 1 - settings.replay_rounds), number + 1)
            for missing in filter(None, map(collect, kept)):
                missing.result()
            # The next round is played meanwhile, by the policy as it stands now.
            upcoming = collect(number + 1)

            progress.update(bar, description=f"Round {number + 1}/{settings.rounds}: learning")
            replay = Replay([run.episodes_folder(each) for each in kept])
            first_update = number * settings.updates_per_round
            measured = []
            for update in range(first_update, first_update + settings.updates_per_round):
                measured.append(run.learner.update(replay, update))
                progress.advance(bar)

            record = {
                name: np.mean([each[name] for each in measured]).item() for name in measured[0]
            }
            if upcoming and (success := upcoming.result()) is not None:
                record["learner_success"] = success
            record["seconds"] = time.monotonic() - started
            run.finish_round(record)
            shutil.rmtree(
                run.episodes_folder(number + 1 - settings.replay_rounds), ignore_errors=True
            )
            figures = "  ".join(f"{name} {value:.3f}" for name, value in record.items())
            progress.console.print(f"round {number + 1}  {figures}", soft_wrap=True)
    shutil.rmtree(run.episodes_folder(0).parent, ignore_errors=True)
    return run.policy_folder


class _Run:
    """A run's files."""

    def __init__(self, settings: TrainingSettings, folder: Path, device: torch.device) -> None:
        self._settings = asdict(settings)
        self._folder = folder
        self._state_file = folder / _STATE_FILE
        self.policy_folder = folder / "policy"
        self.learner = Learner(settings, device)
        self.log: list[dict[str, float]] = []
        if self._state_file.exists():
            self._resume(read_torch_file(self._state_file))
        self._save()

    def episodes_folder(self, number: int) -> Path:
        return self._folder / "episodes" / f"round-{number + 1}"

    def finish_round(self, record: dict[str, float]) -> None:
        self.log.append({"round": len(self.log) + 1, **record})
        self._save()

    def _resume(self, state: Any) -> None:
        if not isinstance(state, dict) or state.get("format_version") != STATE_FORMAT_VERSION:
            cause = f"it is not a training state of format version {STATE_FORMAT_VERSION}."
            raise CheckpointError(self._state_file, cause)
        saved = state["settings"]
        changed = [
            f"{name} was {saved.get(name)}, not {self._settings.get(name)}"
            for name in {**saved, **self._settings}
            if saved.get(name) != self._settings.get(name)
        ]
        if changed:
            raise ValueError(
                f"{self._folder} holds a run with other settings: {'; '.join(changed)}. "
                "Repeat them to resume it, or choose a new folder."
            )
        self.learner.load_state_dict(state["learner"])
        self.log = state["log"]

    def _save(self) -> None:
        state = {
            "format_version": STATE_FORMAT_VERSION,
            "settings": self._settings,
            "learner": self.learner.state_dict(),
            "log": self.log,
        }
        packed = io.BytesIO()
        torch.save(state, packed)
        # The state goes first: the other files are written again from it on resuming.
        write_atomically(self._state_file, packed.getvalue())
        training = {**self._settings, "rounds_done": len(self.log)}
        save_network(self.learner.network, self.policy_folder, training=training)
        lines = "".join(json.dumps(record) + "\n" for record in self.log)
        write_atomically(self._folder / "log.jsonl", lines.encode())
