"""A whole run on clips. The ``frames/`` in its folder are a cache."""

from __future__ import annotations

import copy
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from envwrappers.demos import Demo
from envwrappers.demos.problems import OnProblem, warn
from envwrappers.runtime.progress import track
from policies.checkpoints import CONFIG_FILE, WEIGHTS_FILE
from policies.rocket2.loading import load_network
from policies.rocket2.network import Rocket2Network
from policies.rocket2.policy import Rocket2Policy
from policies.rocket2.training.clips.learner import ClipLearner
from policies.rocket2.training.clips.settings import ClipSettings
from policies.rocket2.training.clips.sources import digest_of, find_clips, split_clips
from policies.rocket2.training.clips.store import ClipStore, cache_clips
from policies.training.board import Board, open_board
from policies.training.distributed import process_group
from policies.training.runs import Run, holds_a_run, mean_figures, open_run

Play = Callable[[Rocket2Policy], Mapping[str, float]]


def train_on_clips(
    folders: Sequence[str | Path] | str | Path,
    out: str | Path,
    settings: ClipSettings = ClipSettings(),  # noqa: B008
    device: str = "cpu",
    play: Play | None = None,
    on_problem: OnProblem = warn,
) -> Path:
    """Train on the folders, or resume the run in ``out``, and return the checkpoint's path.

    Args:
        play: scores the policy after each round, with figures for the log.
    """
    with process_group(device) as (group, place):
        sources = [folders] if isinstance(folders, str | Path) else folders
        clips = group.on_main(lambda: find_clips(sources, on_problem))
        # A resumed run has its own weights, and what it started from may be gone.
        own = Path(out).expanduser() / "policy"
        resumes = holds_a_run(out) and all((own / x).exists() for x in (CONFIG_FILE, WEIGHTS_FILE))
        network = load_network(own)[0] if resumes else settings.starting_network()
        recipe = settings.recipe_for(network.settings)
        learner = ClipLearner(network, recipe, place, group)
        data = {"clips": len(clips), "clips_digest": group.on_main(lambda: digest_of(clips))}
        usual = ClipSettings(checkpoint=settings.checkpoint)
        defaults = asdict(usual) | asdict(usual.recipe_for(network.settings))
        with open_run(
            out, asdict(settings) | asdict(recipe) | data, learner, defaults, group
        ) as run:
            cache = run.folder / "frames"
            if len(run.log) < settings.rounds:
                files = group.on_main(lambda: _cache(clips, settings, network, cache, on_problem))
                training, held_out = (ClipStore(each, recipe, place) for each in files)
                _run_rounds(run, learner, training, held_out, settings, play)
            run.delete(cache)
    return run.policy_folder


def _cache(
    clips: Sequence[Demo],
    settings: ClipSettings,
    network: Rocket2Network,
    folder: Path,
    on_problem: OnProblem,
) -> tuple[list[Path], list[Path]]:
    """Return the files of the clips to learn from, and of those held out."""
    parts = split_clips(clips, settings.held_out_share, settings.seed)
    training, held_out = (
        cache_clips(part, network, folder / name, on_problem)
        for name, part in zip(("training", "held-out"), parts, strict=True)
    )
    if not training:
        raise ValueError(f"None of the {len(parts[0])} clips to learn from can be used.")
    if settings.held_out_share and not held_out:
        print("Too few recordings to hold any out; raise --held-out-share.", file=sys.stderr)
    return training, held_out


def _run_rounds(
    run: Run,
    learner: ClipLearner,
    training: ClipStore,
    held_out: ClipStore,
    settings: ClipSettings,
    play: Play | None,
) -> None:
    with open_board(run, len(run.log) * settings.updates_per_round) as board:
        for number in range(len(run.log), settings.rounds):
            started = time.monotonic()
            record = _learn_round(learner, training, settings, number, board)
            scores: dict[str, float] = {}
            if held_out:
                scores |= {f"held_out_{k}": x for k, x in learner.evaluate(held_out).items()}
            if play and run.group.is_main:
                scores |= play(Rocket2Policy(copy.deepcopy(learner.network), device=learner.device))
            board.add("evaluation", scores, (number + 1) * settings.updates_per_round)
            record |= {**scores, "seconds": time.monotonic() - started}
            print(run.finish_round(record), file=sys.stderr)


def _learn_round(
    learner: ClipLearner,
    store: ClipStore,
    settings: ClipSettings,
    number: int,
    board: Board,
) -> dict[str, float]:
    """Return the round's mean losses."""
    count, losses = settings.updates_per_round, []
    numbers = range(number * count, (number + 1) * count)
    for each in track(numbers, f"Round {number + 1}/{settings.rounds}"):
        started, rate = time.perf_counter(), learner.recipe.rate(each, settings.rounds * count)
        with board.timing(each + 1):
            update = learner.update(store, rate, np.random.default_rng([settings.seed, each]))
        speed = update.frames / (time.perf_counter() - started)
        losses.append(update.losses)
        board.add("training", update.losses, each + 1)
        board.add("throughput", {"frames_per_second": speed}, each + 1)
        board.add("optimiser", {"rate": rate, "gradient_norm": update.gradient_norm}, each + 1)
    return mean_figures(losses)
