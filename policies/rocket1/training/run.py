"""A whole training run: rounds of collecting and learning. Its ``episodes/`` are a cache."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from policies.rocket1.training.learner import Learner
from policies.rocket1.training.settings import Rocket1TrainingSettings
from policies.rocket2.training.collection import LessonFactory, check_tasks
from policies.rocket2.training.run import run_rounds
from policies.training.runs import open_run
from policies.training.team import lone_device


def train_rocket1(
    make_lesson: LessonFactory,
    settings: Rocket1TrainingSettings,
    folder: str | Path,
    device: str = "cpu",
) -> Path:
    """Train the small ROCKET-1, or resume the run in the folder, and return its checkpoint."""
    learner = Learner(settings, lone_device(device, "ROCKET-1"))
    check_tasks(make_lesson, settings.tasks)
    with open_run(folder, asdict(settings), learner, asdict(Rocket1TrainingSettings())) as run:
        run_rounds(make_lesson, settings.for_collecting(), learner.update, run)
    return run.policy_folder
