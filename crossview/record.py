"""``crossview record``."""

from __future__ import annotations

import functools
import sys
from collections import Counter
from dataclasses import asdict, replace
from pathlib import Path

import tyro

from crossview.playing import Game, Player, make_agent, parse_options, seed_range
from envwrappers import FIRST_EVALUATION_SEED
from envwrappers.commands import resumable_work
from envwrappers.demos import record_episodes
from envwrappers.workers import Pinned, Workers
from policies.rocket1.masks import MaskSettings

_MAX_EPISODES = 1_000_000


def record(
    out: Path,
    game: tyro.conf.OmitArgPrefixes[Game],
    player: tyro.conf.OmitArgPrefixes[Player],
    episodes: int = 10,
    seed: int = 0,
    compact: bool = False,
    rocket1: tyro.conf.OmitArgPrefixes[MaskSettings] = MaskSettings(),  # noqa: B008
    workers: int | None = None,
    ray: str | None = None,
) -> None:
    """Record demonstrations, by default the scripted teacher's in Doom. Run it again to resume.

    Args:
        out: The folder. Nothing in it is replaced.
        episodes: How many seeds to have an episode of. Those already there count.
        seed: The first seed. Training uses those below 1,000,000.
        compact: Write lossy videos, which are much smaller and play in browsers.
        workers: Processes that play; by default one, or as many as fit the cluster.
        ray: Run them on the Ray cluster at this HOST:PORT, or auto.
    """
    if episodes > _MAX_EPISODES:
        raise ValueError(f"--episodes is at most {_MAX_EPISODES:,}, not {episodes:,}.")
    seeds = seed_range(seed, episodes)
    if seeds[-1] >= FIRST_EVALUATION_SEED:
        print("These include evaluation seeds: do not learn from them.", file=sys.stderr)
    policy = Pinned(player.policy, player.load, "checkpoint_identity")
    masks = rocket1.source_for(policy.get(), game.has_target_masks)
    details = player.details(policy.get())
    if masks:
        details["masks"] = asdict(replace(rocket1, masks=masks))
    device = parse_options(player.policy_options).get("device", "cpu")
    with resumable_work(), Workers(workers, ray, device=device) as started:
        demos = record_episodes(
            functools.partial(game.make, target_mask=masks == "engine"),
            lambda env: make_agent(policy.get(), env),
            seeds,
            out,
            lossless=not compact,
            details=details,
            agents_view=lambda env: rocket1.wrap(env, masks, device) if masks else env,
            workers=started,
        )
    outcomes = [demo.metadata for demo in demos]
    failures = Counter(x.get("failure") or "ended" for x in outcomes if not x.get("success"))
    causes = ", ".join(f"{count} {cause}" for cause, count in failures.most_common())
    steps = sum(each.get("steps", 0) for each in outcomes)
    megabytes = sum(demo.video.stat().st_size for demo in demos) / 1e6
    print(f"These seeds have {steps:,} steps and {megabytes:,.1f} MB of video in {out}.")
    print(f"{episodes - failures.total()} of {episodes} succeeded{causes and f' ({causes})'}.")
