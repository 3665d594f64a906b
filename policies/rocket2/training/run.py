"""A whole training run: rounds of collecting and learning. Its ``episodes/`` are a cache."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import asdict, replace
from pathlib import Path

from envwrappers.runtime.progress import track
from envwrappers.runtime.workers import BackgroundWorker
from policies.checkpoints import CONFIG_FILE
from policies.rocket2.training.collection import TaskFactory, check_tasks, collect_round
from policies.rocket2.training.learner import Learner, preset_of
from policies.rocket2.training.replay import Replay, is_whole, learner_success
from policies.rocket2.training.settings import TrainingSettings
from policies.training.board import open_board
from policies.training.distributed import process_group
from policies.training.runs import Run, holds_a_run, mean_figures, open_run


def train(
    make_task: TaskFactory,
    settings: TrainingSettings,
    folder: str | Path,
    device: str = "cpu",
    shared_episodes: Path | None = None,
) -> Path:
    """Train a pointer, or resume the run in the folder, and return the checkpoint's path.

    Args:
        make_task: ``task_with_teacher``, or its varied form if the settings say ``varied``.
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
                own if (own / CONFIG_FILE).exists() else settings.checkpoint
            )
            settings = replace(settings, preset=preset_of(source) if source else "nano")
        learner = Learner(settings, place, group)
        if settings.checkpoint is not None and not resumes:
            learner.start_from(settings.checkpoint, may_start_layers=asked is not None)
        with open_run(folder, asdict(settings), learner, asdict(TrainingSettings()), group) as run:
            run_rounds(make_task, settings, learner.update, run, shared_episodes)
    return run.policy_folder


def run_rounds(
    make_task: TaskFactory,
    settings: TrainingSettings,
    update: Callable[[Replay, int], Mapping[str, float]],
    run: Run,
    shared_episodes: Path | None = None,
) -> None:
    """Finish a run. Its main process collects for the whole group, in a worker.

    Args:
        update: takes the gradient step of that number, and returns its measurements.
    """
    own_cache, per_round = run.folder / "episodes", settings.updates_per_round
    cache = shared_episodes / settings.teachers_episodes_name if shared_episodes else own_cache
    with BackgroundWorker() as collector, open_board(run, len(run.log) * per_round) as board:

        def collect(number: int) -> Future[None] | None:
            episodes = _round_folder(cache, number)
            if not run.group.is_main or number >= settings.rounds or is_whole(episodes):
                return None
            return collector.submit(
                collect_round, make_task, settings, number, run.policy_folder, episodes
            )

        for number in range(len(run.log), settings.rounds):
            started, title = time.monotonic(), f"Round {number + 1}/{settings.rounds}"
            kept = range(max(0, number + 1 - settings.replay_rounds), number + 1)
            for missing in filter(None, map(collect, kept)):
                print(f"{title}: collecting episodes", file=sys.stderr)
                missing.result()
            run.group.barrier()
            # The next round is played meanwhile, by the policy as it stands now.
            upcoming = collect(number + 1)

            replay, measured = Replay([_round_folder(cache, each) for each in kept]), []
            for each in track(range(number * per_round, (number + 1) * per_round), title):
                with board.timing(each + 1):
                    measured.append(update(replay, each))
                board.add("training", measured[-1], each + 1)

            record = mean_figures(measured)
            if upcoming:
                upcoming.result()
            if (success := learner_success(_round_folder(cache, number + 1))) is not None:
                record["learner_success"] = success
                # It was played by the policy as this round began.
                board.add("evaluation", {"learner_success": success}, number * per_round + 1)
            print(run.finish_round({**record, "seconds": time.monotonic() - started}), flush=True)
            run.delete(_round_folder(own_cache, number + 1 - settings.replay_rounds))
    run.delete(own_cache)


def _round_folder(cache: Path, number: int) -> Path:
    return cache / f"round-{number + 1}"
