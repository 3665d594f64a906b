"""One stage of training: rounds of playing and learning, side by side."""

from __future__ import annotations

import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

from envwrappers.runtime.progress import track
from envwrappers.runtime.workers import BackgroundWorker
from policies.rocket2.training.general.collection import WorldFactory, collect_round
from policies.rocket2.training.general.learner import GeneralLearner
from policies.rocket2.training.general.settings import GeneralSettings
from policies.rocket2.training.general.store import Scene, is_whole, read_round
from policies.rocket2.training.start import starting_network
from policies.training.board import open_board
from policies.training.distributed import single_process_device
from policies.training.runs import Run, mean_figures, open_run

_SCENES = "scenes"


def train_general(
    make_world: WorldFactory,
    settings: GeneralSettings,
    folder: str | Path,
    device: str = "cpu",
    earlier: Sequence[Path] = (),
) -> Path:
    """Run a stage, or resume the one in the folder, and return the checkpoint's path.

    The scenes that it plays stay in the folder's ``scenes/``, for later stages. They are a cache.

    Args:
        earlier: the folders of stages whose scenes it also learns from.
    """
    place = single_process_device(device, "A general agent")
    for kind in dict.fromkeys(settings.worlds):  # A mistyped one fails before anything is written.
        make_world(kind, 0).close()
    kept = [each for stage in earlier for each in _rounds_in(Path(stage))]
    if not (kept or settings.stills or settings.episodes):
        raise ValueError("There is nothing to learn from: set stills or episodes, or name a stage.")
    network = starting_network(settings.checkpoint, settings.preset or "small", settings.seed)
    learner = GeneralLearner(network, settings, place)
    with open_run(folder, asdict(settings) | {"earlier_rounds": len(kept)}, learner) as run:
        if len(run.log) < settings.rounds:
            for each in track(kept, "Reading earlier scenes"):
                learner.add(read_round(each))
            _run_rounds(make_world, settings, learner, run)
    return run.policy_folder


def _run_rounds(
    make_world: WorldFactory, settings: GeneralSettings, learner: GeneralLearner, run: Run
) -> None:
    per_round, done = settings.updates_per_round, len(run.log)
    plays = settings.stills + settings.episodes > 0
    with BackgroundWorker() as collector, open_board(run, done * per_round) as board:

        def collect(number: int) -> Future[None] | None:
            folder = _round_folder(run, number)
            if not plays or number >= settings.rounds or is_whole(folder):
                return None
            return collector.submit(
                collect_round, make_world, settings, number, run.policy_folder, folder
            )

        def take(number: int) -> list[Scene]:
            if missing := collect(number):
                print(f"Playing the scenes of round {number + 1}", file=sys.stderr)
                missing.result()
            scenes = read_round(_round_folder(run, number)) if plays else []
            learner.add(scenes)
            return scenes

        for number in range(done):
            take(number)
        for number in range(done, settings.rounds):
            started, scenes, measured = time.monotonic(), take(number), []
            upcoming = collect(number + 1)  # By the policy as it stands now.
            updates = range(number * per_round, (number + 1) * per_round)
            for each in track(updates, f"Round {number + 1}/{settings.rounds}"):
                with board.timing(each + 1):
                    measured.append(learner.update(each))
                board.add("training", measured[-1], each + 1)
            if upcoming:
                upcoming.result()
            board.add("evaluation", success := _learner_success(scenes), updates.stop)
            record = {**mean_figures(measured), **success, "seconds": time.monotonic() - started}
            print(run.finish_round(record), flush=True)


def _learner_success(scenes: Sequence[Scene]) -> dict[str, float]:
    played = [scene for scene in scenes if scene.learner_won >= 0]
    worlds = dict.fromkeys(scene.world for scene in played)
    return {f"success_{x}": fmean(s.learner_won for s in played if s.world == x) for x in worlds}


def _round_folder(run: Run, number: int) -> Path:
    return run.folder / _SCENES / f"round-{number + 1:04}"


def _rounds_in(stage: Path) -> list[Path]:
    rounds = [x for x in sorted((stage / _SCENES).glob("round-????")) if is_whole(x)]
    if not rounds:
        raise ValueError(f"{stage} holds no scenes of an earlier stage.")
    return rounds
