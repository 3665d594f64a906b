"""A whole run on clips. The ``frames/`` in its folder are a cache."""

from __future__ import annotations

import copy
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import numpy as np

from envwrappers.demos.problems import OnProblem, warn
from envwrappers.progress import track
from policies.checkpoints import CONFIG_FILE
from policies.precision import checked_device
from policies.rocket2.loading import load_network
from policies.rocket2.policy import Rocket2Policy
from policies.rocket2.training.board import Board, open_board
from policies.rocket2.training.clips.learner import ClipLearner
from policies.rocket2.training.clips.settings import ClipSettings, Recipe
from policies.rocket2.training.clips.sources import digest_of, find_clips, split_clips
from policies.rocket2.training.clips.start import starting_network
from policies.rocket2.training.clips.store import ClipStore, cache_clips
from policies.runs import holds_a_run, open_run


def train_on_clips(
    folders: Sequence[str | Path] | str | Path,
    out: str | Path,
    settings: ClipSettings = ClipSettings(),  # noqa: B008
    device: str = "cpu",
    play: Callable[[Rocket2Policy], Mapping[str, float]] | None = None,
    on_problem: OnProblem = warn,
) -> Path:
    """Train on the folders, or resume the run in ``out``, and return the checkpoint's path.

    Args:
        play: scores the policy after each round, with figures for the log.
    """
    place = checked_device(device)
    clips = find_clips([folders] if isinstance(folders, str | Path) else folders, on_problem)
    # A resumed run has its own weights, and what it started from may be gone.
    own = Path(out).expanduser() / "policy"
    resumes = holds_a_run(out) and (own / CONFIG_FILE).exists()
    network = load_network(own)[0] if resumes else starting_network(settings)
    recipe = settings.recipe_for(network.settings)
    learner = ClipLearner(network, recipe, place)
    data = {"clips": len(clips), "clips_digest": digest_of(clips)}
    with open_run(out, {**asdict(settings), **asdict(recipe), **data}, learner) as run:
        if len(run.log) == settings.rounds:
            return run.policy_folder
        cache = run.folder / "frames"
        parts = split_clips(clips, settings.held_out_share, settings.seed)
        training, held_out = (
            ClipStore(cache_clips(part, network, cache / name, on_problem), recipe, place)
            for name, part in zip(("training", "held-out"), parts, strict=True)
        )
        if not training:
            raise ValueError(f"None of the {len(parts[0])} clips to learn from can be used.")
        if settings.held_out_share and not held_out:
            print("Too few recordings to hold any out; raise --held-out-share.", file=sys.stderr)
        with open_board(run, len(run.log) * settings.updates_per_round) as board:
            for number in range(len(run.log), settings.rounds):
                started = time.monotonic()
                record = _learn_round(learner, training, settings, recipe, number, board)
                scores: dict[str, float] = {}
                if held_out:
                    scores |= {f"held_out_{k}": x for k, x in learner.evaluate(held_out).items()}
                if play:
                    scores |= play(Rocket2Policy(copy.deepcopy(network), device=place))
                board.add("evaluation", scores, (number + 1) * settings.updates_per_round)
                board.flush()
                record |= {**scores, "seconds": time.monotonic() - started}
                print(run.finish_round(record), file=sys.stderr)
        shutil.rmtree(cache)
    return run.policy_folder


def _learn_round(
    learner: ClipLearner,
    store: ClipStore,
    settings: ClipSettings,
    recipe: Recipe,
    number: int,
    board: Board,
) -> dict[str, float]:
    """Return the round's mean losses."""
    count, losses = settings.updates_per_round, []
    numbers = range(number * count, (number + 1) * count)
    for each in track(numbers, f"Round {number + 1}/{settings.rounds}"):
        started, rate = time.perf_counter(), recipe.rate(each, settings.rounds * count)
        with board.timing(each + 1):
            update = learner.update(store, rate, np.random.default_rng([settings.seed, each]))
        speed = update.frames / (time.perf_counter() - started)
        losses.append(update.losses)
        board.add("training", update.losses, each + 1)
        board.add("throughput", {"frames_per_second": speed}, each + 1)
        board.add("optimiser", {"rate": rate, "gradient_norm": update.gradient_norm}, each + 1)
    return {name: fmean(each[name] for each in losses) for name in losses[0]}
