"""``crossview record``."""

from __future__ import annotations

import functools
import sys
from collections import Counter
from pathlib import Path

import tyro

from crossview.playing import Game, Player, make_agent, seed_range
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.commands import reporting_errors
from envwrappers.demos import record_episodes

_MAX_EPISODES = 1_000_000


def record(
    out: Path,
    game: tyro.conf.OmitArgPrefixes[Game],
    player: tyro.conf.OmitArgPrefixes[Player],
    episodes: int = 10,
    seed: int = 0,
    compact: bool = False,
) -> None:
    """Record demonstrations, by default the scripted teacher's in Doom. Run it again to resume.

    Args:
        out: The folder. Nothing in it is replaced.
        episodes: How many seeds to have an episode of. Those already there count.
        seed: The first seed. Training uses those below 1,000,000.
        compact: Write lossy videos, which are much smaller and play in browsers.
    """
    if episodes > _MAX_EPISODES:
        raise ValueError(f"--episodes is at most {_MAX_EPISODES:,}, not {episodes:,}.")
    seeds = seed_range(seed, episodes)
    if seeds[-1] >= FIRST_EVALUATION_SEED:
        print("These include evaluation seeds: do not learn from them.", file=sys.stderr)
    policy = player.load()
    with reporting_errors(on_interrupt="Interrupted. Run the same command again to resume."):
        demos = record_episodes(
            game.make,
            functools.partial(make_agent, policy),
            seeds,
            out,
            lossless=not compact,
            details=player.details(policy),
        )
    outcomes = [demo.metadata for demo in demos]
    failures = Counter(x.get("failure") or "ended" for x in outcomes if not x.get("success"))
    causes = ", ".join(f"{count} {cause}" for cause, count in failures.most_common())
    steps = sum(each.get("steps", 0) for each in outcomes)
    megabytes = sum(demo.video.stat().st_size for demo in demos) / 1e6
    print(f"These seeds have {steps:,} steps and {megabytes:,.1f} MB of video in {out}.")
    print(f"{episodes - failures.total()} of {episodes} succeeded{causes and f' ({causes})'}.")
