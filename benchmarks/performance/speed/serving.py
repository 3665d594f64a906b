"""A step of ``nano`` served over loopback, against the same policy in this process."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator

import policies
from benchmarks.performance.speed.scripted_play import doom_episodes
from benchmarks.performance.speed.timing import Conditions, Row, median_ms
from envwrappers.codec import encode_action
from policies.served import PolicyServer, ServedPolicy

_MOST_ADDED_MS = 3.0


def measure(conditions: Conditions) -> Iterator[Row]:
    rounds = 2 if conditions.small else 300
    [episode] = doom_episodes(1, rounds + 1)
    load = functools.partial(policies.load, "nano", device=conditions.device)
    with (
        PolicyServer(load) as server,
        contextlib.closing(ServedPolicy.load(server.address)) as served,
    ):
        players = {"local": load(), "served": served}
        actions: dict[str, list[object]] = {name: [] for name in players}

        def act(name: str, step: int) -> None:
            actions[name].append(encode_action(players[name].act(episode[step])))

        for policy in players.values():
            policy.reset(seed=0)
        times_ms = median_ms("Serving", {x: functools.partial(act, x) for x in players}, rounds)
    same = sum(a == b for a, b in zip(*actions.values(), strict=True))
    added_ms = times_ms["served"] - times_ms["local"]
    remark = (
        f"{same} of {rounds + 1} actions equal; {added_ms:.2f} ms more, "
        f"where the target is under {_MOST_ADDED_MS:g}"
    )
    yield Row(
        "nano, served on loopback", "step", times_ms["local"], times_ms["served"], None, remark
    )
