"""A whole BC run. The ``frames/`` in its folder are a cache."""

from __future__ import annotations

import itertools
import math
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

from envwrappers.runtime.progress import track
from policies.bc.batches import read_batch, schedule
from policies.bc.learner import Learner
from policies.bc.settings import BCSettings
from policies.training.distributed import process_group
from policies.training.runs import Run, open_run
from policies.tuning.cache import DemoCache
from policies.tuning.sources import chosen_demos, defaults_of, describe_run
from policies.vpt.loading import load_network


def train_bc(
    demos_folder: str | Path,
    out: str | Path,
    settings: BCSettings = BCSettings(),  # noqa: B008
    device: str = "cpu",
) -> Path:
    """Fine-tune a VPT on a folder, or resume the run in ``out``. Return the checkpoint's path."""
    with process_group(device) as (group, place):
        demos, network = chosen_demos(demos_folder, settings), load_network(settings.base)
        group.require_work_for_all(settings.lanes, "lanes", "raise lanes")
        description = describe_run(settings, network, demos)
        learner = Learner(network, settings, place, group)
        with open_run(out, description, learner, defaults_of(settings, description), group) as run:
            width, height = network.settings.image_size
            cache = DemoCache(run.folder / "frames", (height, width, 3), np.uint8)
            if not run.log or run.log[-1]["epochs"] < settings.epochs:
                cache.fill(demos, lambda x: map(network.resize, x), settings.null_actions, group)
                _run_rounds(run, learner, cache, settings)
            run.delete(cache.folder)
    return run.policy_folder


def _run_rounds(run: Run, learner: Learner, cache: DemoCache, settings: BCSettings) -> None:
    usable = np.count_nonzero(cache.lengths)
    run.group.require_work_for_all(int(usable), "demonstrations", "record more")
    total = sum(1 for _ in schedule(cache.lengths, settings))
    per_round = settings.updates_per_round
    done = len(run.log) * per_round
    remaining = itertools.islice(schedule(cache.lengths, settings), done, None)
    for first in range(done, total, per_round):
        updates = range(first, min(first + per_round, total))
        started = time.monotonic()
        sums: dict[str, float] = defaultdict(float)
        for update in track(updates, f"Round {len(run.log) + 1}/{math.ceil(total / per_round)}"):
            places = next(remaining)
            batch = read_batch(cache, places[run.group.shard(len(places))], settings.chunk_steps)
            for name, value in learner.update(batch, (update + 0.5) / total).items():
                sums[name] += value
        steps = sums.pop("steps")
        record = {
            "epochs": settings.epochs * updates.stop / total,
            **{name: value / steps for name, value in sums.items()},
            "seconds": time.monotonic() - started,
        }
        print(run.finish_round(record), file=sys.stderr)
