"""A whole training run: rounds of collecting and learning. Its ``episodes/`` are a cache."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from policies.rocket1.training.learner import Learner
from policies.rocket1.training.settings import Rocket1TrainingSettings
from policies.rocket2.training.collection import TaskFactory, check_tasks
from policies.rocket2.training.run import run_rounds
from policies.training.distributed import single_process_device
from policies.training.runs import open_run


def train_rocket1(
    make_task: TaskFactory,
    settings: Rocket1TrainingSettings,
    folder: str | Path,
    device: str = "cpu",
) -> Path:
    """Train the small ROCKET-1, or resume the run in the folder, and return its checkpoint."""
    learner = Learner(settings, single_process_device(device, "ROCKET-1"))
    check_tasks(make_task, settings.tasks)
    with open_run(folder, asdict(settings), learner, asdict(Rocket1TrainingSettings())) as run:
        run_rounds(make_task, settings.for_collecting(), learner.update, run)
    return run.policy_folder
