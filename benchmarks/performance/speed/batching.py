"""One step of ``nano`` for many environments at once, against a policy for each."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from benchmarks.performance.speed.scripted_play import doom_episodes
from benchmarks.performance.speed.timing import Conditions, Row, median_ms
from envwrappers.actions import Action
from envwrappers.codec import encode_action
from policies import Rocket2Policy

_TARGET = 3.0
# Each is a batch of 26 MB, so the rounds go through the same few again.
_DISTINCT_STEPS = 10


def measure(conditions: Conditions) -> Iterator[Row]:
    count, steps, rounds = (2, 2, 2) if conditions.small else (16, _DISTINCT_STEPS, 100)
    rows = list(zip(*doom_episodes(count, steps), strict=True))
    # A vector environment hands its observations over already stacked.
    batches = [{key: np.stack([obs[key] for obs in row]) for key in row[0]} for row in rows]
    batched = Rocket2Policy.load("nano", conditions.device)
    # They share the weights, as copies would crowd the cache and slow the baseline.
    singles = [Rocket2Policy(batched.network, device=conditions.device) for _ in range(count)]
    alone: list[Action] = []
    together: list[Action] = []

    def act_alone(step: int) -> None:
        alone.extend(map(Rocket2Policy.act, singles, rows[step % steps]))

    def act_together(step: int) -> None:
        together.append(batched.act_batch(batches[step % steps]))

    # Each policy then draws the numbers that its row of the batch draws.
    batched.reset(seed=0)
    shared = np.random.default_rng(0)
    for single in singles:
        single.reset(seed=shared)

    times_ms = median_ms("Batching", {"alone": act_alone, "together": act_together}, rounds)
    split = [{key: x[row] for key, x in each.items()} for each in together for row in range(count)]
    same = sum(encode_action(a) == encode_action(b) for a, b in zip(alone, split, strict=True))
    yield Row(
        f"nano, {count} environments batched",
        "step of all",
        times_ms["alone"],
        times_ms["together"],
        _TARGET,
        f"{same} of {len(alone)} actions equal",
    )
