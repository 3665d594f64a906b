"""A whole training run: rounds of collecting and learning. Its ``episodes/`` are a cache."""

from __future__ import annotations

import shutil
import sys
import time
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import torch

from envwrappers.base import DEFAULT_RESOLUTION
from envwrappers.progress import track
from policies import checkpoints
from policies.precision import checked_device
from policies.rocket1.training.learner import Learner
from policies.rocket1.training.settings import Rocket1TrainingSettings
from policies.rocket2.training.collection import LessonFactory, collect_round
from policies.rocket2.training.replay import Replay
from policies.runs import open_run


def train_rocket1(
    make_lesson: LessonFactory,
    settings: Rocket1TrainingSettings,
    folder: str | Path,
    device: str = "cpu",
) -> Path:
    """Train the small ROCKET-1, or resume the run in the folder, and return its checkpoint."""
    for task in settings.tasks:  # A mistyped one should fail before anything is written.
        make_lesson(task, DEFAULT_RESOLUTION)[0].close()
    # It never plays here, but the episodes are stored at the size that it sees.
    nano = checkpoints.locate("nano")
    width, height = checkpoints.read_config(nano)["settings"]["vision"]["image_size"]
    learner = Learner(settings, (width, height), checked_device(device))
    threads = torch.get_num_threads()
    with open_run(folder, asdict(settings), learner) as run:
        cache = run.folder / "episodes"
        for number in range(len(run.log), settings.rounds):
            started, title = time.monotonic(), f"Round {number + 1}/{settings.rounds}"
            rounds = [cache / f"round-{each + 1}" for each in range(number + 1)]
            for each, episodes in enumerate(rounds):
                if not episodes.exists():
                    print(f"{title}: playing {episodes.name}'s episodes", file=sys.stderr)
                    collect_round(make_lesson, settings.for_collecting(), each, nano, episodes)
            torch.set_num_threads(threads)  # Collecting leaves one.
            replay, first = Replay(rounds), number * settings.updates_per_round
            updates = track(range(first, first + settings.updates_per_round), title)
            loss = fmean(learner.update(replay, update) for update in updates)
            print(run.finish_round({"cloning": loss, "seconds": time.monotonic() - started}))
        shutil.rmtree(cache, ignore_errors=True)
        return run.policy_folder
