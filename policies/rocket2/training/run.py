"""A whole training run: rounds of collecting and learning. Its ``episodes/`` are a cache."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import asdict
from pathlib import Path

import numpy as np
from rich.progress import Progress

from envwrappers.base import DEFAULT_RESOLUTION
from envwrappers.workers import worker_pool
from policies.precision import checked_device
from policies.rocket2.training.board import open_board
from policies.rocket2.training.collection import LessonFactory, collect_round
from policies.rocket2.training.learner import Learner
from policies.rocket2.training.replay import Replay
from policies.rocket2.training.settings import TrainingSettings
from policies.runs import Run, holds_a_run, open_run


def train(
    make_lesson: LessonFactory,
    settings: TrainingSettings,
    folder: str | Path,
    device: str = "cpu",
    shared_episodes: Path | None = None,
) -> Path:
    """Train a pointer, or resume the run in the folder, and return the checkpoint's path.

    Args:
        make_lesson: ``doom_lesson``, or ``varied_lesson`` if the settings say ``varied``.
        shared_episodes: keep the episodes here, for other runs that would collect the same.
    """
    if shared_episodes and settings.teacher_rounds < settings.rounds:
        raise ValueError("Runs can share episodes only if the teachers play every round.")
    for task in settings.tasks:  # A mistyped one should fail before anything is written.
        make_lesson(task, DEFAULT_RESOLUTION)[0].close()
    learner = Learner(settings, checked_device(device))
    if settings.checkpoint is not None and not holds_a_run(folder):
        learner.start_from(settings.checkpoint)
    with open_run(folder, asdict(settings), learner) as run:
        cache = run.folder / "episodes"
        if shared_episodes:
            cache = shared_episodes / settings.teachers_episodes_name
        for finished in _run_rounds(make_lesson, settings, learner, run, cache):
            if not shared_episodes:
                oldest = finished + 1 - settings.replay_rounds
                shutil.rmtree(_round_folder(cache, oldest), ignore_errors=True)
        shutil.rmtree(run.folder / "episodes", ignore_errors=True)
        return run.policy_folder


def _run_rounds(
    make_lesson: LessonFactory, settings: TrainingSettings, learner: Learner, run: Run, cache: Path
) -> Iterator[int]:
    """Yield each round's number once it is saved."""
    with (
        worker_pool(1) as collector,
        Progress() as progress,
        open_board(run, len(run.log) * settings.updates_per_round) as board,
    ):
        total = settings.rounds * settings.updates_per_round
        bar = progress.add_task(
            "", total=total, completed=len(run.log) * settings.updates_per_round
        )

        def collect(number: int) -> Future[float | None] | None:
            episodes = _round_folder(cache, number)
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
            replay = Replay([_round_folder(cache, each) for each in kept])
            first_update = number * settings.updates_per_round
            measured = []
            for update in range(first_update, first_update + settings.updates_per_round):
                with board.timing(update + 1):
                    measured.append(learner.update(replay, update))
                board.add("training", measured[-1], update + 1)
                progress.advance(bar)

            record = {
                name: np.mean([each[name] for each in measured]).item() for name in measured[0]
            }
            if upcoming and (success := upcoming.result()) is not None:
                record["learner_success"] = success
                # It was played by the policy as this round began.
                board.add("evaluation", {"learner_success": success}, first_update + 1)
            board.flush()
            record["seconds"] = time.monotonic() - started
            progress.console.print(run.finish_round(record), soft_wrap=True)
            yield number


def _round_folder(cache: Path, number: int) -> Path:
    return cache / f"round-{number + 1}"
