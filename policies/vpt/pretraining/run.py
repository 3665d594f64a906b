"""A whole pre-training run. Play is kept in memory only, and replayed from its seeds to resume."""

from __future__ import annotations

import time
from concurrent.futures import Future
from dataclasses import asdict
from pathlib import Path

from envwrappers.runtime.progress import track
from envwrappers.runtime.workers import BackgroundWorker
from policies.training.distributed import single_process_device
from policies.training.runs import mean_figures, open_run
from policies.vpt.pretraining.learner import Learner
from policies.vpt.pretraining.play import Play, PlayFactory, collect_round
from policies.vpt.pretraining.settings import PretrainingSettings


def pretrain(
    make_play: PlayFactory, settings: PretrainingSettings, folder: str | Path, device: str = "cpu"
) -> Path:
    """Train ``vpt-nano``, or resume the run in the folder, and return the checkpoint's path."""
    learner = Learner(settings, single_process_device(device, "vpt-nano"))
    for task in settings.tasks:  # A mistyped one should fail before anything is written.
        make_play(task, [task])[0].close()
    defaults = asdict(PretrainingSettings())
    with (
        open_run(folder, asdict(settings), learner, defaults) as run,
        BackgroundWorker() as collector,
    ):
        plays: dict[int, Future[Play]] = {}
        for number in range(len(run.log), settings.rounds):
            started, name = time.monotonic(), f"Round {number + 1}/{settings.rounds}"
            kept = range(max(0, number + 1 - settings.replay_rounds), number + 1)
            # The next round is played while this one is learned.
            plays = {
                each: plays.get(each) or collector.submit(collect_round, make_play, settings, each)
                for each in range(kept.start, min(number + 2, settings.rounds))
            }
            replay = [plays[each].result() for each in track(kept, f"{name}, play")]
            first = number * settings.updates_per_round
            updates = track(range(first, first + settings.updates_per_round), f"{name}, updates")
            record = mean_figures([learner.update(replay, update) for update in updates])
            print(run.finish_round({**record, "seconds": time.monotonic() - started}), flush=True)
        return run.policy_folder
